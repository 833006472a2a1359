"""The learner node, which collects lessons and trains on them."""

from ebll_ros.nodes.learner.node import main

__all__ = ["main"]
