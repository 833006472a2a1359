"""The record of which plan is best for a network on this device, kept in the store's cache."""

from contextlib import suppress
from pathlib import Path

from ebll_ros.engines.machine import device_key
from ebll_ros.engines.plans import Plan
from ebll_ros.settings.serving import EngineSettings
from ebll_ros.store.blobs import Digest
from ebll_ros.store.files import Record, StoreError
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.version import graph_key

_AUTO_TOLERANCE = 0.02
"""With features 4% from those of fp32, the search lost up to 0.04 of its F1 on real scenes."""


class EngineTrial(Record):
    """How one plan did. `error` is the mean distance of its features from those of fp32."""

    plan: Plan
    fault: str = ""
    crashed: bool = False
    lacks_frames: bool = False
    error: float = 0.0
    seconds: float = 0.0
    plain_seconds: float = 1.0
    """Of onnxruntime in fp32 on one thread, at the same moment."""
    compiled: Digest | None = None

    @property
    def relative_time(self) -> float:
        """Unlike `seconds`, it can be compared with that of a trial under another load."""
        return self.seconds / self.plain_seconds

    def held_to(self, settings: EngineSettings) -> "EngineTrial":
        """A precision that nobody has asked for has to agree more closely."""
        if not self.passed or settings.precision != "auto" or self.error <= _AUTO_TOLERANCE:
            return self
        fault = (
            f"Its features are {self.error:.1%} from those of fp32, which can cost a few boxes. "
            f"To use it all the same, set precision to {self.plan.precision}."
        )
        return self.model_copy(update={"fault": fault})

    @property
    def passed(self) -> bool:
        return not (self.fault or self.lacks_frames)


class Choice(Record):
    """The trials made with `settings`. With no `winner`, onnxruntime serves in fp32."""

    settings: EngineSettings
    winner: EngineTrial | None
    trials: tuple[EngineTrial, ...]


def device_folder(store: Store, model: ModelState) -> Path:
    return store.cache / graph_key(model) / device_key()


def choice_file(store: Store, model: ModelState, settings: EngineSettings) -> Path:
    name = f"{settings.engine}-{settings.precision}-{settings.threads}.json"
    return device_folder(store, model) / name


def serving_choice(store: Store, model: ModelState) -> Choice | None:
    """The one that was made last on this device, whatever its settings, if it has a winner."""
    with suppress(OSError, ValueError):
        paths = device_folder(store, model).glob("*.json")
        choice = read_choice(max(paths, key=lambda path: path.stat().st_mtime))
        return choice if choice and choice.winner else None
    return None


def read_choice(path: Path) -> Choice | None:
    try:
        choice = Choice.read(path)
    except StoreError:
        return None
    return None if choice.winner and not choice.winner.held_to(choice.settings).passed else choice
