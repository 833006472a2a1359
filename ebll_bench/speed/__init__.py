"""`ebll bench speed`: times our nodes and the alternatives side by side, in one run."""
