"""Teaching jobs: collecting their frames, queueing them and running them."""
