"""The classifier node, which names what the camera sees."""

from ebll_ros.nodes.classifier.node import main

__all__ = ["main"]
