# The accuracy of one task at one level of one factor.

string task       # empty: all tasks
Level level       # empty factor: all conditions
uint32 count      # frames scored; 0: not measured, and the figures below are NaN
uint32 correct    # frames whose best guess was right
float32 accuracy  # 0 to 1
float32 low       # low and high bound the 95% Wilson confidence interval
float32 high
