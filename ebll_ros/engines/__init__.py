"""Inference engines: one file for each runtime that can run the network."""
