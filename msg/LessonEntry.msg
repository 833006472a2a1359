# One lesson that a version holds.

string id                # that of its job, if it had one
builtin_interfaces/Time created
string kind              # teach, reject, or earlier: all that an earlier release taught of one label
string task              # empty for a rejection
string[] labels          # empty for a lesson of only the background
uint32 frames
bool can_undo
string[] only_lesson_of  # the labels that undoing it would remove
