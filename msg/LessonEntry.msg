# One lesson that a version holds.

string id
builtin_interfaces/Time created
string task
string[] labels
uint32 frames
bool can_undo
string[] only_lesson_of  # the labels that undoing it would remove
