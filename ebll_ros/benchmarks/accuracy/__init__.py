"""`ebll bench accuracy`, `unknown` and `gate`: the nodes' learning code, run on photos."""
