# A label that has been taught.

uint32 id
string name
string[] tasks  # the tasks that taught it
uint32 frames   # how many frames it was taught from
