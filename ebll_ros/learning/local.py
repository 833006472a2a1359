"""The earlier import path of `ebll_ros.jobs.local`."""

from ebll_ros.jobs.local import teach

__all__ = ["teach"]
