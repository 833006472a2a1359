"""Adds another store's labels to this one: names that clash, its network, and the union."""
