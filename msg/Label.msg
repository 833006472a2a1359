# Says what the camera shows from header.stamp on, until the next Label.
# Frames are matched to it by header stamp, not by order of arrival.

uint8 TEACH=0
uint8 TEST=1
uint8 IGNORE=2
uint8 END_OF_TASK=3

std_msgs/Header header
string task
string label
bool background                      # no object is in view; label is ignored
Level[] condition
sensor_msgs/RegionOfInterest region  # zero width or height: the whole frame
uint8 role                           # what the frames are for: one of the constants above
