"""The earlier import path of `ebll_ros.engines.autotune.engine`."""

from ebll_ros.engines.autotune.engine import REFERENCE

__all__ = ["REFERENCE"]
