"""The `teach` action: the same request as `learn_task`, with feedback until its job ends."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from rclpy.action import CancelResponse
from rclpy.task import Future

from ebll_ros.action import Teach
from ebll_ros.jobs.job import Code, Job, State, Status
from ebll_ros.nodes.common.actions import end_goal, serve_action
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.messages import job_message
from ebll_ros.nodes.common.threaded import Pool

_CANCELLED = "Cancelled on request."


class _Watch(NamedTuple):
    goal: Any
    job: Job
    request: int
    settled: Future


class TeachAction:
    """A goal ends with its job, or as soon as the job waits for more labels."""

    def __init__(self, node: Base, pool: Pool, start: Callable[[Any], tuple[Job, int]]) -> None:
        self._node = node
        self._pool = pool
        self._start = start
        self._watches: dict[bytes, _Watch] = {}
        self._server = serve_action(node, Teach, "teach", self._execute, self._cancel)

    def publish(self, status: Status) -> None:
        """Pass a job's status on to the goals that follow it. Runs on the executor's thread."""
        for goal, job, request, settled in self._watches.values():
            if job.status.job_id == status.job_id and not settled.done():
                message = job_message(status, self._node.header())
                goal.publish_feedback(Teach.Feedback(status=message))
                if status.ended or (status.state == State.OPEN and status.request >= request):
                    settled.set_result(message)

    def close(self) -> None:
        """Abort the goals whose jobs outlive this process, so that no client waits for ever."""
        for _, job, _, settled in self._watches.values():
            if not settled.done():
                status = replace(job.status, error_code=Code.INTERRUPTED)
                settled.set_result(job_message(status, self._node.header()))

    def has_goals(self) -> bool:
        return bool(self._watches)

    async def _execute(self, goal: Any) -> Any:
        result = Teach.Result()
        key = bytes(goal.goal_id.uuid)
        try:
            job, request = await self._node.offload(self._pool, lambda: self._start(goal.request))
        except Exception as error:
            self._node.refuse("teach", error, result)
            goal.abort()
            return result
        watch = _Watch(goal, job, request, Future())
        self._watches[key] = watch
        if goal.is_cancel_requested:
            job.cancel(_CANCELLED)
        self.publish(job.status)
        status = await watch.settled
        del self._watches[key]
        result.status = status
        result.message = status.message
        result.error_code = status.error_code
        result.success = status.error_code == Code.NONE
        end_goal(goal, result.success)
        return result

    def _cancel(self, goal: Any) -> CancelResponse:
        if watch := self._watches.get(bytes(goal.goal_id.uuid)):
            watch.job.cancel(_CANCELLED)
        return CancelResponse.ACCEPT
