"""A Python client for the running nodes, for programs that are not ROS nodes themselves."""
