"""Finds the fastest engine that is accurate enough on this machine, and remembers it."""
