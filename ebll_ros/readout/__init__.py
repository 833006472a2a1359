"""The readouts, which turn features into labels, scores and "unknown"; and the locator."""
