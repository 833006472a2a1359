"""The replica node, which links one robot's classifier to a fleet's workstation."""

from ebll_ros.nodes.replica.node import main

__all__ = ["main"]
