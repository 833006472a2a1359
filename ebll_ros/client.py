"""All that a program needs to teach and ask running nodes. See docs/interface.md."""

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.reports.report import Report
from ebll_ros.images.frame import Region
from ebll_ros.jobs.job import Code, State, Status
from ebll_ros.nodes.client.client import Client
from ebll_ros.nodes.client.connection import ServiceError
from ebll_ros.nodes.client.finding import FindError, FoundObject
from ebll_ros.nodes.client.replies import Change, Recognition, RobotEntry, Ticket
from ebll_ros.nodes.client.teaching import Cutout
from ebll_ros.nodes.common.find_codes import FindCode
from ebll_ros.store.entries import LabelEntry, LessonEntry, VersionEntry

__all__ = [
    "Change",
    "Client",
    "Code",
    "Cutout",
    "EbllError",
    "FindCode",
    "FindError",
    "FoundObject",
    "LabelEntry",
    "LessonEntry",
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
