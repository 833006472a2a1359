"""A node whose callbacks stay short, because other threads do its work."""

import concurrent.futures
import logging
import math
import queue
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.task import Future

from ebll_ros.errors import EbllError

T = TypeVar("T")
Pool = concurrent.futures.ThreadPoolExecutor

log = logging.getLogger(__name__)

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
JOB_STATUS = QoSProfile(depth=50, durability=DurabilityPolicy.TRANSIENT_LOCAL)
CALLS = QoSProfile(depth=1000)
"""For services and their clients. ROS's default drops all but ten calls that come at once."""

_POLL_SECONDS = 0.1


class ThreadedNode(Node):
    """For a single-threaded executor. Other threads may publish, or else use `call_soon`."""

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self.reentrant = ReentrantCallbackGroup()
        self._steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._wake_up = self.create_guard_condition(self._run_calls)

    def every(self, seconds: float, callback: Callable[[], None]) -> Any:
        """A timer that goes on while simulated time is paused or jumps."""
        return self.create_timer(seconds, callback, clock=self._steady)

    def call_soon(self, work: Callable[[], T]) -> "concurrent.futures.Future[T]":
        """Have the executor's thread do `work`."""
        result: concurrent.futures.Future[T] = concurrent.futures.Future()

        def call() -> None:
            try:
                result.set_result(work())
            except Exception as error:
                log_unexpected(error)
                result.set_exception(error)

        self._calls.put(call)
        self._wake_up.trigger()
        return result

    async def offload(self, pool: Pool, work: Callable[[], T]) -> T:
        """Await `work` in a callback, while a thread of `pool` does it."""
        return await self.result_of(pool.submit(work))

    async def result_of(self, work: "concurrent.futures.Future[T]") -> T:
        """Await another thread's result in a callback, without blocking the executor."""
        finished = Future()
        work.add_done_callback(lambda _: self.call_soon(lambda: finished.set_result(None)))
        await finished
        return work.result()

    def serve(
        self, kind: Any, name: str, handler: Callable[[Any, Any], None], pool: Pool | None = None
    ) -> Any:
        """Offer a service. `handler` fills in the response, or raises to make it a failure."""

        async def handle(request: Any, response: Any) -> None:
            if pool:
                await self.offload(pool, lambda: handler(request, response))
            else:
                handler(request, response)

        return self.serve_async(kind, name, handle)

    def serve_async(
        self, kind: Any, name: str, handler: Callable[[Any, Any], Awaitable[None]]
    ) -> Any:
        """The same as `serve`, for a handler that runs on the executor and awaits its result."""

        async def answer(request: Any, response: Any) -> Any:
            try:
                await handler(request, response)
                response.success = True
            except Exception as error:
                self.refuse(name, error, response)
            return response

        return self.create_service(
            kind, name, answer, qos_profile=CALLS, callback_group=self.reentrant
        )

    def refuse(self, name: str, error: Exception, response: Any) -> None:
        """Put `error` into a response or an action's result."""
        log_unexpected(error)
        response.success = False
        response.message = printable(cause_of(error))
        log.warning("%s: %s", name, response.message)

    def call(
        self, client: Any, request: Any, check: Callable[[], None], again: float = float("inf")
    ) -> Any:
        """From any thread but the executor's: wait for the service, and then for its response.

        `check` raises to give up. A request that is safe to repeat is sent `again` after so many
        seconds, since one that a server took with it when it died is never answered. Each further
        wait is twice as long, or the copies would congest a slow link.
        """
        responses: queue.SimpleQueue[Any] = queue.SimpleQueue()
        pending: list[Future] = []

        def send() -> None:
            pending.append(client.call_async(request))
            pending[-1].add_done_callback(lambda future: responses.put(future.result()))

        def forget() -> None:
            for future in pending:
                if not future.done():
                    client.remove_pending_request(future)

        due = 0.0
        try:
            while True:
                check()
                if time.monotonic() >= due and client.service_is_ready():
                    self.call_soon(send).result()
                    due = time.monotonic() + again * min(2 ** (len(pending) - 1), 8)
                elif due and math.isfinite(again) and not client.service_is_ready():
                    due = 0.0
                try:
                    return responses.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    continue
        finally:
            self.call_soon(forget)

    def _run_calls(self) -> None:
        while not self._calls.empty():
            self._calls.get()()


def within(seconds: float, message: str) -> Callable[[], None]:
    """A check for `call` that raises once `seconds` have passed."""
    deadline = time.monotonic() + seconds

    def check() -> None:
        if time.monotonic() > deadline:
            raise EbllError(message)

    return check


def cause_of(error: BaseException) -> str:
    return str(error) if isinstance(error, EbllError) else f"{type(error).__name__}: {error}"


def printable(text: str) -> str:
    """Text that is safe in a ROS message. A file name that is not UTF-8 would abort rclpy."""
    return text.encode(errors="replace").decode()


def log_unexpected(error: BaseException) -> None:
    if not isinstance(error, EbllError | OSError):
        log.error("Unexpected failure", exc_info=error)
