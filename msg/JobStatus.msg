# The state and progress of a teaching job.

uint8 COLLECTING=0
uint8 CHECKING=1   # the manager is scoring a version
uint8 OPEN=2       # the quick version is made, and more labels are to follow
uint8 QUEUED=3     # the quick version is made; waiting to train
uint8 TRAINING=4
uint8 PAUSED=5
uint8 SUCCEEDED=6  # SUCCEEDED, FAILED and CANCELLED are final
uint8 FAILED=7
uint8 CANCELLED=8

uint16 ERROR_NONE=0
uint16 ERROR_BAD_REQUEST=1
uint16 ERROR_BUSY=2
uint16 ERROR_NO_IMAGES=3
uint16 ERROR_TOO_FEW_FRAMES=4
uint16 ERROR_REFUSED=5
uint16 ERROR_TRAINING=6
uint16 ERROR_STORE=7
uint16 ERROR_CANCELLED=8
uint16 ERROR_INTERRUPTED=9
uint16 ERROR_SIMILAR_LABEL=10  # use the known label's spelling, or set distinct

std_msgs/Header header
string job_id
string task
string label
string method
uint8 state
uint32 request         # requests in this job so far; the frame counts are for the latest
uint32 frames_wanted   # 0: until the source or the task ends
uint32 frames_seen     # frames received
uint32 frames_kept     # frames left after dropping blurred ones and near-duplicates
string stage           # the current stage of training
float32 progress       # within that stage, 0 to 1
uint32 quick_version   # the version made before training; 0: none
uint32 trained_version # the version made by training; 0: none
string[] warnings
uint16 error_code
string message
