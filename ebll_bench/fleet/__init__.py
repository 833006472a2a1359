"""A workstation and its robots, as real processes that share no folder."""
