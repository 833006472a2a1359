"""The console: a web page from which a person teaches the running nodes."""

from ebll_ros.nodes.console.server import main, serve

__all__ = ["main", "serve"]
