"""The ROS checks of `ebll doctor`: whether ROS 2 works, and camera images can reach the nodes."""

import os
import time
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSCompatibility, ReliabilityPolicy, qos_check_compatible
from rclpy.utilities import get_rmw_implementation_identifier

from ebll_ros.findings import Finding
from ebll_ros.images.decode import unpacked
from ebll_ros.images.errors import ImageError
from ebll_ros.nodes.common.camera import IMAGE_TYPES, ImageSubscription
from ebll_ros.nodes.common.fast_dds import see_every_topic
from ebll_ros.settings.pixels import PixelRange

_INTERFACES = {
    "ebll_ros.msg": "Build ebll_ros with colcon, then source install/setup.bash.",
    "vision_msgs.msg": "sudo apt install ros-$ROS_DISTRO-vision-msgs",
    "diagnostic_msgs.msg": "sudo apt install ros-$ROS_DISTRO-diagnostic-msgs",
}
_MAX_CAMERAS = 4
# Larger best-effort messages overflow the default buffers of Fast DDS.
_LARGE_BYTES = 500_000


def check_ros(topic: str, seconds: float, pixel_range: PixelRange = None) -> Iterator[Finding]:
    """Check the message packages, that a node can start, and the cameras.

    Waits `seconds` for discovery, and up to as long again for each camera's first image.
    """
    for module, fix in _INTERFACES.items():
        try:
            import_module(module)
        except ImportError as error:
            yield Finding("ros", "problem", f"{module} cannot be imported: {error}", fix)
    see_every_topic()
    context = rclpy.Context()
    try:
        context.init(args=[])
        node = Node(f"ebll_doctor_{os.getpid()}", context=context, start_parameter_services=False)
    except Exception as error:
        fix = "Check ROS_DOMAIN_ID, RMW_IMPLEMENTATION and any DDS profile that you have set."
        yield Finding("ros", "problem", f"A node cannot start: {error}", fix)
        return
    try:
        middleware = get_rmw_implementation_identifier()
        domain = context.get_domain_id()
        yield Finding("ros", "ok", f"ROS 2 runs on {middleware}, in domain {domain}.")
        time.sleep(seconds)
        yield from check_cameras(node, topic, seconds, pixel_range)
    finally:
        node.destroy_node()
        context.shutdown()


def check_cameras(
    node: Node, topic: str, seconds: float, pixel_range: PixelRange = None
) -> Iterator[Finding]:
    """Check that usable images arrive on `topic`.

    With no `topic`, check the topics that running classifiers subscribe to. If there are none,
    check the first few image topics that have a publisher.
    """
    wanted = [topic] if topic else _read_by_classifiers(node)
    if wanted:
        for name in wanted:
            yield from _check_camera(node, name, seconds, pixel_range)
        return
    offered = [
        name
        for name, types in node.get_topic_names_and_types()
        if IMAGE_TYPES.keys() & types and node.count_publishers(name)
    ]
    for name in sorted(offered, key=len)[:_MAX_CAMERAS]:
        # Only warn: the user did not choose this topic, and it may well carry depth images.
        for finding in _check_camera(node, name, seconds, pixel_range):
            yield finding if finding.status == "ok" else finding._replace(status="warning")
    if not offered:
        fix = "Start the camera's driver, with the same ROS_DOMAIN_ID as here."
        yield Finding("camera", "warning", "No topic carries images.", fix)


def _read_by_classifiers(node: Node) -> list[str]:
    topics = node.get_topic_names_and_types()
    classifiers = {
        _node_name(publisher)
        for name, types in topics
        if "ebll_ros/msg/Recognition" in types
        for publisher in node.get_publishers_info_by_topic(name)
    }
    return [
        name
        for name, types in topics
        if IMAGE_TYPES.keys() & types
        and classifiers & set(map(_node_name, node.get_subscriptions_info_by_topic(name)))
    ]


def _check_camera(
    node: Node, topic: str, seconds: float, pixel_range: PixelRange
) -> Iterator[Finding]:
    images: list[Any] = []
    try:
        node.resolve_topic_name(topic)
    except Exception:
        fix = "Give a name from `ros2 topic list`."
        yield Finding("camera", "problem", f"{topic!r} is not a valid topic name.", fix)
        return
    subscription = ImageSubscription(node, topic, "auto", 1, images.append)
    executor = SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    deadline = time.monotonic() + seconds
    while not images and time.monotonic() < deadline:
        subscription.refresh()
        executor.spin_once(timeout_sec=0.1)
    executor.remove_node(node)
    subscription.close()
    name, publishers = subscription.publishers()
    if images:
        yield _check_image(images[0], name, publishers, pixel_range)
    elif publishers:
        fix = (
            "Check the camera's driver, and that no firewall drops UDP. "
            "For a slow camera, raise --wait."
        )
        yield Finding("camera", "problem", subscription.why_silent(), fix)
    else:
        fix = (
            "Launch with the camera's topic, as in image:=/camera/image_raw, "
            "and with the camera's ROS_DOMAIN_ID."
        )
        yield Finding("camera", "problem", subscription.why_silent(), fix)
    yield from _qos_mismatches(node, name, publishers)


def _check_image(image: Any, topic: str, publishers: list[Any], pixel_range: PixelRange) -> Finding:
    try:
        pixels, _, warning = unpacked(image, pixel_range)
    except ImageError as error:
        fix = "Use the camera's colour or grey topic, raw or as JPEG or PNG."
        return Finding("camera", "problem", f"{topic}: {error}", fix)
    encoding = image.encoding if hasattr(image, "encoding") else image.format
    message = f"{topic} sends {pixels.shape[1]} x {pixels.shape[0]} {encoding}."
    if warning:
        return Finding("camera", "warning", f"{message} {warning}", "See docs/data.md.")
    if len(image.data) > _LARGE_BYTES and any(map(_is_best_effort, publishers)):
        message += " It is best-effort, so DDS may lose many frames this large."
        fix = "Use its compressed topic, or give it larger buffers as docs/robot.md shows."
        return Finding("camera", "warning", message, fix)
    return Finding("camera", "ok", message)


def _qos_mismatches(node: Node, topic: str, publishers: list[Any]) -> Iterator[Finding]:
    for reader in node.get_subscriptions_info_by_topic(topic):
        if reader.node_name == node.get_name():
            continue
        for writer in publishers:
            verdict, reason = qos_check_compatible(writer.qos_profile, reader.qos_profile)
            if verdict != QoSCompatibility.ERROR:
                continue
            cause = reason.removeprefix("ERROR: ").partition(";")[0]
            message = f"{_node_name(reader)} cannot hear {_node_name(writer)} on {topic}: {cause}."
            fix = "Give the subscriber the publisher's QoS."
            if _is_best_effort(writer) and not _is_best_effort(reader):
                fix += " On the ebll_ros nodes, set the parameter reliability to auto."
            yield Finding("qos", "problem", message, fix)


def _is_best_effort(endpoint: Any) -> bool:
    return bool(endpoint.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT)


def _node_name(endpoint: Any) -> str:
    return f"{endpoint.node_namespace.rstrip('/')}/{endpoint.node_name}"
