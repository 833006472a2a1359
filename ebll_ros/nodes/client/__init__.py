"""Talks to running nodes from a program that is not a node."""
