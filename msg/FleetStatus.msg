# Every robot that the manager has heard from in the last 30 days.

std_msgs/Header header
RobotStatus[] robots  # sorted by name
