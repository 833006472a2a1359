"""Trains the late stages of the network, with a method's loss."""
