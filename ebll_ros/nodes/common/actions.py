"""What every action server of ours does alike."""

from collections.abc import Callable
from typing import Any

from rclpy.action import ActionServer, CancelResponse

from ebll_ros.nodes.common.threaded import CALLS, ThreadedNode


def serve_action(
    node: ThreadedNode,
    kind: Any,
    name: str,
    execute: Callable[[Any], Any],
    cancel: Callable[[Any], CancelResponse],
) -> Any:
    return ActionServer(
        node,
        kind,
        name,
        execute,
        callback_group=node.reentrant,
        cancel_callback=cancel,
        goal_service_qos_profile=CALLS,
        result_service_qos_profile=CALLS,
        cancel_service_qos_profile=CALLS,
    )


def end_goal(goal: Any, success: bool) -> None:
    if success:
        goal.succeed()
    elif goal.is_cancel_requested:
        goal.canceled()
    else:
        goal.abort()
