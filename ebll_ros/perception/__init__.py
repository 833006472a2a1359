"""Frame in, results out: the one path of the classifier, the command line and the gate."""
