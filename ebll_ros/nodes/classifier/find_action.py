"""The `find` action's goals, feedback and results. `ObjectQuery` does the searching."""

import time
from typing import Any

from rclpy.action import CancelResponse

from ebll_ros.action import Find
from ebll_ros.errors import EbllError
from ebll_ros.nodes.classifier.object_query import ObjectQuery, Outcome
from ebll_ros.nodes.classifier.requests import RequestContext
from ebll_ros.nodes.common.actions import end_goal, serve_action
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.find_codes import FindCode
from ebll_ros.nodes.common.threaded import Pool, printable
from ebll_ros.nodes.common.transforms import Transforms

_MOST_GOALS = 8
_FEEDBACK_SECONDS = 0.5
_TF_SECONDS = 30
"""A busy /tf costs CPU, so it is listened to only for so long after a goal that needs it."""
_CLOSE_SECONDS = 2


class FindAction:
    """All but `close` runs on the executor's thread."""

    def __init__(self, node: Base, context: RequestContext) -> None:
        self._node = node
        self._context = context
        self._pool = Pool(_MOST_GOALS, "find")
        self._queries: dict[ObjectQuery, Any] = {}
        self._transforms: Transforms | None = None
        self._transforms_used = 0.0
        node.every(_FEEDBACK_SECONDS, self._tick)
        self._server = serve_action(
            node, Find, "find", self._execute, lambda _: CancelResponse.ACCEPT
        )

    def close(self) -> None:
        """The node is stopping, which ends each goal. Wait, so that the clients hear of that."""
        deadline = time.monotonic() + _CLOSE_SECONDS
        while self._queries and time.monotonic() < deadline:
            time.sleep(0.02)

    async def _execute(self, goal: Any) -> Any:
        result = Find.Result()
        try:
            outcome = await self._outcome(goal)
        except Exception as error:
            self._node.refuse("find", error, result)
            outcome = Outcome(FindCode.BAD_REQUEST, result.message, [])
        result.success = outcome.code == FindCode.NONE
        result.error_code = int(outcome.code)
        result.message = printable(outcome.message)
        result.objects = outcome.objects
        end_goal(goal, result.success)
        return result

    async def _outcome(self, goal: Any) -> Outcome:
        if len(self._queries) >= _MOST_GOALS:
            raise EbllError(f"{_MOST_GOALS} searches are under way, which is the limit.")
        if goal.request.target_frame and not self._transforms:
            self._transforms = Transforms(self._node, moving=True)

        def is_cancelled() -> bool:
            return goal.is_cancel_requested or self._node.stopping.is_set()

        query = ObjectQuery(self._context, goal.request, self._transforms, is_cancelled)
        self._queries[query] = goal
        try:
            return await self._node.offload(self._pool, query.run)
        finally:
            del self._queries[query]
            if goal.request.target_frame:
                self._transforms_used = time.monotonic()

    def _tick(self) -> None:
        for query, goal in self._queries.items():
            goal.publish_feedback(
                Find.Feedback(
                    frames_searched=query.frames_searched,
                    seen=query.seen,
                    waiting_for=printable(query.waiting_for),
                )
            )
        is_unused = not self._queries and time.monotonic() - self._transforms_used > _TF_SECONDS
        if self._transforms and is_unused:
            self._transforms.close()
            self._transforms = None
