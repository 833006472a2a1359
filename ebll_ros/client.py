"""All that a program needs to teach and ask running nodes. See docs/interface.md."""

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.reports.report import Report
from ebll_ros.images.frame import Region
from ebll_ros.jobs.job import Code, State, Status
from ebll_ros.nodes.client.client import Client
from ebll_ros.nodes.client.connection import ServiceError
from ebll_ros.nodes.client.replies import Change, Recognition, RobotEntry, Ticket
from ebll_ros.store.entries import LabelEntry, VersionEntry

__all__ = [
    "Change",
    "Client",
    "Code",
    "EbllError",
    "LabelEntry",
    "Recognition",
    "Region",
    "Report",
    "RobotEntry",
    "ServiceError",
    "State",
    "Status",
    "Ticket",
    "VersionEntry",
]
