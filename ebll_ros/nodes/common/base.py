"""What the nodes share: parameters, the store, health, and a process that ends cleanly."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

import cv2
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Header
from threadpoolctl import threadpool_limits

from ebll_ros.child import end_with_launcher
from ebll_ros.nodes.common.fast_dds import InterfaceWatch, lossy_link_profiles
from ebll_ros.nodes.common.parameter_files import check_placement
from ebll_ros.nodes.common.parameters import Parameters
from ebll_ros.nodes.common.threaded import Pool, ThreadedNode, cause_of, log_unexpected, printable
from ebll_ros.settings.nodes import EVERY_NODE, StoreSettings
from ebll_ros.store.store import Store

log = logging.getLogger(__name__)

_WARNING_SECONDS = 10


class Health(NamedTuple):
    """One line of /diagnostics. An empty `fault` is OK. Any other is WARN, or ERROR if `grave`."""

    part: str
    fault: str
    values: Mapping[str, object]
    grave: bool = False


class Base(ThreadedNode):
    """The base class of the classifier, the learner, the manager and the replica node."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        check_placement(sys.argv, name, self.get_name(), self.get_namespace())
        self.settings = Parameters(self, EVERY_NODE[name])
        self.store = Store(self.settings.of(StoreSettings).store)
        self.stopping = threading.Event()
        self.fatal: BaseException | None = None
        self._next_warning: dict[str, float] = {}
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.every(1.0, self._publish_health)

    def health(self) -> Iterable[Health]:
        raise NotImplementedError

    def close(self) -> None:
        """Called once on the way out, while the executor still spins."""

    def header(self) -> Header:
        return Header(stamp=self.get_clock().now().to_msg())

    def warn_throttled(self, subject: str, error: BaseException | str) -> None:
        """Log a problem that may recur with every frame, at most once in ten seconds."""
        now = time.monotonic()
        if now >= self._next_warning.get(subject, 0):
            self._next_warning[subject] = now + _WARNING_SECONDS
            if not isinstance(error, str):
                log_unexpected(error)
            log.warning("%s: %s", subject, error if isinstance(error, str) else cause_of(error))

    def coalesced_task(self, pool: Pool, work: Callable[[], None]) -> Callable[[], None]:
        """Gives a function that queues `work` on `pool`, unless it is already queued."""
        waiting = threading.Lock()

        def run() -> None:
            waiting.release()
            try:
                work()
            except Exception as error:
                self.warn_throttled(work.__name__.strip("_").replace("_", " "), error)

        def trigger() -> None:
            if waiting.acquire(blocking=False):
                pool.submit(run)

        return trigger

    def fail(self, error: BaseException) -> None:
        """End the process with `error`."""
        self.fatal = error
        self.stopping.set()

    def _publish_health(self) -> None:
        levels = (DiagnosticStatus.WARN, DiagnosticStatus.ERROR)
        statuses = [
            DiagnosticStatus(
                level=levels[grave] if fault else DiagnosticStatus.OK,
                name=f"{self.get_fully_qualified_name()}: {part}",
                message=printable(fault) or "OK",
                hardware_id=printable(str(self.store.path)),
                values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
            )
            for part, fault, values, grave in self.health()
        ]
        self._diagnostics.publish(DiagnosticArray(header=self.header(), status=statuses))


class _RosLog(logging.Handler):
    """Passes the core's log on to the node's."""

    def __init__(self, logger: Any) -> None:
        super().__init__()
        self._logger = logger

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy ties each line of source to one severity.
        text = printable(self.format(record))
        if record.levelno >= logging.ERROR:
            self._logger.error(text)
        elif record.levelno >= logging.WARNING:
            self._logger.warning(text)
        else:
            self._logger.info(text)


def run(kind: Callable[[], Base], crosses_links: bool = False) -> None:
    """Run a node until Ctrl-C, SIGTERM or a fatal error. Its services may have to cross Wi-Fi."""
    signalled: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: signalled.append(number))
    end_with_launcher()
    # Idle worker threads spin, and would take cores from the rest of the robot.
    threadpool_limits(1)
    cv2.setNumThreads(1)
    core = logging.getLogger("ebll_ros")
    core.setLevel(logging.INFO)
    interfaces = InterfaceWatch()
    try:
        with lossy_link_profiles() if crosses_links else nullcontext():
            rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
            node = kind()
    except Exception as error:
        if not isinstance(error, RuntimeError):
            log_unexpected(error)
        sys.exit(f"Error: {cause_of(error)}")
    node.every(2.0, lambda: interfaces.check(node.context.get_domain_id()))
    core.addHandler(_RosLog(node.get_logger()))
    core.propagate = False
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    spinner = threading.Thread(target=_spin, args=(executor, node), daemon=True)
    spinner.start()
    while not (signalled or node.stopping.wait(0.2)):
        pass
    node.stopping.set()
    node.close()
    if node.fatal:
        log_unexpected(node.fatal)
        log.error("%s", cause_of(node.fatal))
    # Queued last, so that the executor first publishes what is still waiting.
    node.call_soon(rclpy.shutdown)
    spinner.join(2)
    logging.disable()
    # Peers learn at once that this node has gone.
    node.destroy_node()
    sys.stdout.flush()
    # A worker may be minutes from the end of an evaluation, and the store is safe against this.
    os._exit(1 if node.fatal else 0)


def _spin(executor: SingleThreadedExecutor, node: Base) -> None:
    while rclpy.ok():
        try:
            executor.spin_once()
        except Exception as error:
            if rclpy.ok():
                node.warn_throttled("callback", error)
