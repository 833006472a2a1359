# The level of one environmental factor in a frame, such as occlusion 2.

uint8 GIVEN=0      # stated by a person or a data set
uint8 ESTIMATED=1  # measured from the frame
uint8 SIMULATED=2  # applied to the frame by the stress test

string factor  # illumination, occlusion, pixel (object size), clutter, or one of your own
string level   # "1" to "3" for the built-in factors; any text for your own
uint8 source   # where the level came from: one of the constants above
