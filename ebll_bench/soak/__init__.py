"""`ebll bench soak`: runs the nodes for a long time, and looks for leaks."""
