"""Plays a bag to the real nodes, and measures what comes back."""
