"""Copying versions from a workstation's store to robots' replicas, whatever carries the bytes."""
