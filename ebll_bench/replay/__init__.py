"""`ebll bench replay`: plays a bag or photos to nodes of its own."""
