# The classifier's full answer to one image.

std_msgs/Header header  # copied from the image
Guess[] guesses         # best first; given even when the object is unknown
bool known              # false: the image is rejected as unknown
float32 familiarity     # 0 to 1: how much the image looks like something that was taught
string task             # the task whose head was used; empty if choosing among all labels
string store_id
uint32 version          # 0 while no model is loaded
float32 latency         # seconds from the image's arrival to this answer
