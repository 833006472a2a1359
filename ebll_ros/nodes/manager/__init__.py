"""The manager node, which checks new versions and decides which one is live."""

from ebll_ros.nodes.manager.node import main

__all__ = ["main"]
