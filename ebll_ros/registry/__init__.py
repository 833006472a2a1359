"""Makes, checks and commits versions. It is the store's only writer."""
