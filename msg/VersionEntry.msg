# One version of the model in the store.

uint32 version
uint32 parent     # the version that it was made from; 0: none
builtin_interfaces/Time created
string kind       # initial, quick, trained, rename, forget, import, merge, reject, undo or setting
string task
string method
bool accepted     # whether it passed the gate, the accuracy check before going live
bool live
string reason     # why it was made, accepted or refused
uint32 labels     # how many labels it has
float32 accuracy  # on its holdout; NaN if not measured
