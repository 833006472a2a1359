# One candidate label for an image.

uint32 label_id  # never reused, and unchanged by a rename
string label
float32 score    # 0 to 1
