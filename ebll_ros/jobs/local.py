"""Teaching with no nodes: the registry and the job scheduler in one process."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from ebll_ros.errors import EbllError
from ebll_ros.jobs.job import Request, Status
from ebll_ros.jobs.scheduler import JobScheduler, check_request
from ebll_ros.progress import Progress, silent
from ebll_ros.registry.decision import Decision
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.settings.gate import GateSettings
from ebll_ros.settings.lessons import LessonSettings, RegistrySettings
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.pixels import PixelSettings
from ebll_ros.settings.serving import DecisionSettings
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.store import Store
from ebll_ros.store.writer import Writer

GROUPS = (
    ModelSettings,
    PixelSettings,
    TrainingSettings,
    LessonSettings,
    RegistrySettings,
    GateSettings,
    DecisionSettings,
)


def teach(
    store: Store,
    request: Request,
    values: dict[str, Any],
    progress: Progress = silent,
    listener: Callable[[Status], None] = lambda status: None,
) -> Status:
    """Run one job to its end, and any that were interrupted. Creates the store if absent."""
    check_request(request, values)
    with closing(Writer(store)) as writer:
        registry = ModelRegistry(writer, values)
        registry.create(progress)
        if ignored := registry.fixed_settings():
            raise EbllError(ignored)
        registry.adopt_pixel_range()

        def submit(job: str, method: str, check: Callable[[], None]) -> Decision:
            def checked(stage: str, done: int, total: int) -> None:
                check()
                progress(stage, done, total)

            return registry.submit(job, method, checked)

        with closing(JobScheduler(store, lambda: values, submit, listener)) as scheduler:
            scheduler.resume()
            job, _ = scheduler.start(request)
            for each in scheduler.jobs():
                # A signal that reaches another thread would not wake a wait with no timeout.
                while not each.done.wait(0.1):
                    pass
        registry.tidy()
        return job.status
