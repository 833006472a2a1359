"""`ebll bench replay` and `ebll play`: scores and times what the nodes answer to a bag."""
