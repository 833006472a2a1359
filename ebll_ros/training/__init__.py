"""Trains the network on one lesson, in a process of its own."""
