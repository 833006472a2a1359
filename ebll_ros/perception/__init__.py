"""Frame in, objects out: the one path of the classifier, the command line and the gate."""
