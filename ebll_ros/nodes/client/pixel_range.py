"""Finds out how a running classifier reads 16-bit images."""

import json
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray

from ebll_ros.errors import EbllError
from ebll_ros.nodes.client.connection import Connection
from ebll_ros.settings.pixels import PixelRange


def served_pixel_range(ros: Connection) -> PixelRange:
    """That of the version in use. It comes with the classifier's diagnostics, once a second."""
    namespace = ros.node.get_namespace()
    heard: list[Any] = []

    def receive(message: Any) -> None:
        for status in message.status:
            node, _, part = status.name.partition(": ")
            is_in_namespace = node.rpartition("/")[0] == namespace.rstrip("/")
            if is_in_namespace and part == "model":
                heard.append(status)

    subscription = ros.subscribe(DiagnosticArray, "/diagnostics", receive, 100)
    try:
        what = f"a classifier in {namespace}. Check the namespace and ROS_DOMAIN_ID"
        status = ros.until(lambda: heard, ros.timeout, what)[-1]
    finally:
        ros.node.call_soon(lambda: ros.node.destroy_subscription(subscription))
    values = {pair.key: pair.value for pair in status.values}
    if "pixel_range" not in values:
        # No model is loaded, and the message says why.
        raise EbllError(status.message)
    ends = json.loads(values["pixel_range"])
    return (ends[0], ends[1]) if ends else None
