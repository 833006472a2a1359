"""`ebll bench accuracy`: the nodes' learning code, run on photos."""
