# The state of the store and of its live version, which is the one the classifier uses.

std_msgs/Header header
string store_id
string store_path
uint32 version         # the live version
uint32 staged_version  # new lessons build on this; differs from version while awaiting promotion
uint32 swaps           # increases with each change of the live version, including rollbacks
uint32 rollbacks
string backbone
uint32 image_size
LabelEntry[] labels
string[] tasks         # in teaching order
VersionEntry newest    # the last version made, promoted or refused
string[] warnings
