# One robot of a fleet. Its classifier, its replica node and the manager each fill in a part.

# From the classifier:
uint32 version    # the version that it answers with; 0: none, or no classifier is running
string engine
float32 rate      # answers a second, from all cameras together
string[] cameras  # the classifier's cameras parameter; one empty name if there is one camera

# From the replica node:
string robot            # its namespace, without the first slash
string store_id         # the store that it follows; empty until it has joined one
uint32 replica_version  # the live version of its replica; 0: none yet
uint64 bytes_received   # of blobs, since the replica node started
string fault            # empty if all is well

# From the manager:
uint32 target_version  # the version that it is to serve
bool canary
bool connected         # whether it has been heard in the last five seconds
builtin_interfaces/Time last_contact  # by the manager's system clock
