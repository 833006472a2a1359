# One object in a result of the find action.

string label                      # empty: it is none of the taught objects
float32 score                     # the probability that the name is right; with no label, how object-like it is
uint32 track                      # as the id on the objects topic; learn_task and correct accept it
sensor_msgs/RegionOfInterest box  # in the image's pixels
bool has_pose                     # false: there is no depth, and only the header of the pose is set
geometry_msgs/PoseStamped pose    # of the middle of its visible surface, with the axes of the image's frame
geometry_msgs/Vector3 size        # in metres, along those axes
sensor_msgs/PointCloud2 points    # its visible surface, in the frame of the pose
