"""The earlier import path of `ebll_ros.jobs.job`."""

from ebll_ros.jobs.job import Code, Request, State, Status

__all__ = ["Code", "Request", "State", "Status"]
