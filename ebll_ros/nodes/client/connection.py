"""A ROS node that spins on its own thread, so that ordinary programs can make blocking calls."""

import math
import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import rclpy
from rclpy.action import ActionClient
from rclpy.executors import SingleThreadedExecutor

from ebll_ros.errors import EbllError
from ebll_ros.nodes.common.threaded import CALLS, ThreadedNode, log_unexpected, printable, within

T = TypeVar("T")

_POLL_SECONDS = 0.1


class ServiceError(EbllError):
    """A node refused a request, or a job failed. `code` is one of JobStatus.ERROR_*, or 0."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


class Connection:
    """A node with its own ROS context, so it can run beside any other rclpy code. Thread-safe.

    `timeout` is how many seconds to wait for a missing node, and then for its response. A request
    that a node may work on for long gets `work_timeout` for its response. `ros_args` are the
    arguments that a node would take on its command line.
    """

    def __init__(
        self,
        namespace: str = "",
        domain_id: int | None = None,
        timeout: float = 10.0,
        ros_args: Sequence[str] = (),
        work_timeout: float = 3600.0,
    ) -> None:
        self.timeout = timeout
        self.work_timeout = work_timeout
        self._context = rclpy.Context()
        try:
            self._context.init(args=list(ros_args), domain_id=domain_id)
            self.node = ThreadedNode(
                f"ebll_client_{uuid.uuid4().hex[:8]}",
                namespace=namespace,
                context=self._context,
                start_parameter_services=False,
                enable_rosout=False,
            )
        except Exception as error:
            self._context.try_shutdown()
            raise EbllError(f"Cannot join ROS in the namespace {namespace!r}. {error}") from None
        self._clients: dict[str, Any] = {}
        self._actions: dict[str, Any] = {}
        self._changed = threading.Condition()
        self._caller = threading.local()
        self._open = self._spinning = True
        self._active_calls = 0
        self._thread = threading.Thread(target=self._spin, name="ebll client", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Shut the node down. Calls that are still waiting on other threads raise an error."""
        with self._changed:
            if not self._open:
                return
            self._open = False
            self._changed.wait_for(lambda: not self._active_calls)
        self.node.call_soon(lambda: setattr(self, "_spinning", False))
        self._thread.join()
        for client in self._actions.values():
            client.destroy()
        self.node.destroy_node()
        self._context.shutdown()

    def subscribe(self, kind: Any, topic: str, callback: Callable[[Any], None], qos: Any) -> Any:
        """Subscribe to a topic. `callback` runs on the connection's thread, and must not block."""

        def receive(message: Any) -> None:
            with self._changed:
                callback(message)
                self._changed.notify_all()

        return self._on_node_thread(
            lambda: self.node.create_subscription(kind, topic, receive, qos)
        )

    def publisher(self, kind: Any, topic: str, qos: Any) -> Any:
        return self._on_node_thread(lambda: self.node.create_publisher(kind, topic, qos))

    def until(self, found: Callable[[], T | None], seconds: float, what: str) -> T:
        """Block until `found()` returns a true value, and return that value.

        `found` is called after each message and at regular intervals. After `seconds` this raises
        an `EbllError`, in which `what` names the thing that was waited for.
        """
        deadline = time.monotonic() + seconds
        with self._changed:
            self._check_open()
            while True:
                value = found()
                if value:
                    return value
                if time.monotonic() > deadline:
                    raise EbllError(f"Waited {seconds:g} s for {what}.")
                self._changed.wait(_POLL_SECONDS)
                self._check_open()

    @contextmanager
    def checking(self, check: Callable[[], None]) -> Iterator[None]:
        """Within the block, this thread's calls also poll `check`, and give up if it raises."""
        self._caller.check = check
        try:
            yield
        finally:
            del self._caller.check

    def watchdog(self, present: Callable[[], bool], message: str) -> Callable[[], None]:
        """Return a function to poll, which raises `message` once a node has been missing too long.

        A node is missing while `present()` is false, and too long means more than `timeout`.
        """
        seen = time.monotonic()

        def check() -> None:
            nonlocal seen
            self._check_open()
            getattr(self._caller, "check", lambda: None)()
            if present():
                seen = time.monotonic()
            elif time.monotonic() - seen > self.timeout:
                raise EbllError(message)

        return check

    def call(self, kind: Any, name: str, *, at_once: bool = False, **fields: Any) -> Any:
        """Call a service and return its response.

        One that should respond `at_once` gets `timeout` for that, and any other `work_timeout`.
        Raises `ServiceError` if the response reports a failure.
        """
        for field, value in fields.items():
            _check_field(field, value)
        with self._in_use():
            client = self._on_node_thread(lambda: self._client(kind, name))
            service = self.node.resolve_service_name(name)
            absent = f"No node offers {service}. Check the namespace and ROS_DOMAIN_ID."
            is_present = self.watchdog(client.service_is_ready, absent)
            seconds = self.timeout if at_once else self.work_timeout
            deadline = math.inf

            def check() -> None:
                nonlocal deadline
                is_present()
                if deadline == math.inf and client.service_is_ready():
                    deadline = time.monotonic() + seconds
                if time.monotonic() > deadline:
                    raise EbllError(
                        f"{service} did not respond in {seconds:g} s. It may yet do as asked."
                    )

            response = self.node.call(client, kind.Request(**fields), check)
        if not response.success:
            raise ServiceError(response.message, getattr(response, "error_code", 0))
        return response

    def act(self, kind: Any, name: str, watch: Callable[[Any], bool | None], **fields: Any) -> Any:
        """Send an action's goal, and return its result, whether or not that is a success.

        `watch` gets each feedback, on the caller's thread. The goal is cancelled if it returns
        True, and also if the wait ends in an exception, as on Ctrl-C.
        """
        for field, value in fields.items():
            _check_field(field, value)
        feedback: queue.SimpleQueue[Any] = queue.SimpleQueue()
        with self._in_use():
            client = self._on_node_thread(lambda: self._action_client(kind, name))
            action = self.node.resolve_service_name(name)
            absent = f"No node offers {action}. Check the namespace and ROS_DOMAIN_ID."
            is_present = self.watchdog(client.server_is_ready, absent)
            while not client.server_is_ready():
                is_present()
                time.sleep(_POLL_SECONDS / 10)

            def outcome(start: Callable[[], Any], check: Callable[[], None]) -> Any:
                done = threading.Event()
                future = self._on_node_thread(start)
                self._on_node_thread(lambda: future.add_done_callback(lambda _: done.set()))
                while not done.wait(_POLL_SECONDS / 2):
                    is_present()
                    check()
                return future.result()

            goal = outcome(
                lambda: client.send_goal_async(kind.Goal(**fields), feedback.put),
                within(self.timeout, f"{action} did not respond in {self.timeout:g} s."),
            )
            # A server that was restarted never ends the goal, and sends no more feedback.
            silence = f"{action} has sent nothing for {self.timeout:g} s."
            in_time = within(self.timeout, silence)

            def check() -> None:
                nonlocal in_time
                while not feedback.empty():
                    in_time = within(self.timeout, silence)
                    if watch(feedback.get().feedback):
                        self.node.call_soon(goal.cancel_goal_async)
                in_time()

            try:
                return outcome(goal.get_result_async, check).result
            except BaseException:
                self.node.call_soon(goal.cancel_goal_async).result()
                raise

    def _action_client(self, kind: Any, name: str) -> Any:
        if name not in self._actions:
            self._actions[name] = ActionClient(self.node, kind, name)
        return self._actions[name]

    def _check_open(self) -> None:
        if not self._open:
            raise EbllError("The connection is closed.")

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """Keep `close` from destroying the node while the `with` block runs."""
        with self._changed:
            self._check_open()
            self._active_calls += 1
        try:
            yield
        finally:
            with self._changed:
                self._active_calls -= 1
                self._changed.notify_all()

    def _on_node_thread(self, work: Callable[[], T]) -> T:
        with self._in_use():
            return self.node.call_soon(work).result()

    def _client(self, kind: Any, name: str) -> Any:
        if name not in self._clients:
            self._clients[name] = self.node.create_client(kind, name, qos_profile=CALLS)
        return self._clients[name]

    def _spin(self) -> None:
        executor = SingleThreadedExecutor(context=self._context)
        executor.add_node(self.node)
        while self._spinning:
            try:
                executor.spin_once()
            except Exception as error:
                log_unexpected(error)
        executor.shutdown()


def _check_field(field: str, value: Any) -> None:
    """Reject request values that rclpy mishandles.

    It aborts on text that is not valid Unicode, truncates text at a NUL, and wraps an integer that
    is out of range.
    """
    items = value if isinstance(value, list) else [value]
    for each in items:
        if isinstance(each, str) and ("\0" in each or printable(each) != each):
            raise EbllError(f"The {field} {each!r} holds a NUL, or is not Unicode text.")
        if isinstance(each, int) and not 0 <= each < 2**32:
            raise EbllError(f"The {field} must lie between 0 and {2**32 - 1}, not {each}.")
