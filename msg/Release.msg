# The version that each robot of a fleet is to serve.

string store_id
ReleasedVersion live    # for every robot that is not among the canaries
ReleasedVersion staged  # for the canaries
string[] canaries       # the robots that get a version before the others
