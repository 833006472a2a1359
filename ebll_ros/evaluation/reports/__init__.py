"""Accuracy by task and condition, and the forms in which it is shown."""
