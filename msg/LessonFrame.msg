# One frame of a lesson, on its way from a robot to the workstation.

sensor_msgs/CompressedImage image  # JPEG; its frame_id is the camera's topic
Label label                        # with the region that the robot's detector or parameters give
sensor_msgs/CompressedImage depth  # a small 16-bit PNG in millimetres; no data if there is none
