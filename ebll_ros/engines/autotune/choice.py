"""Which plan won for a network on this device, kept in the store's cache with what it compiled."""

from pathlib import Path

from ebll_ros.engines.machine import device_key
from ebll_ros.engines.plans import Plan
from ebll_ros.settings.serving import EngineSettings
from ebll_ros.store.blobs import Digest
from ebll_ros.store.files import Record, StoreError
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.version import network_key


class Trial(Record):
    """How one plan fared. `error` is the mean distance of its features from those of fp32."""

    plan: Plan
    fault: str = ""
    crashed: bool = False
    lacks_frames: bool = False
    error: float = 0.0
    seconds: float = 0.0
    compiled: Digest | None = None

    @property
    def passed(self) -> bool:
        return not (self.fault or self.lacks_frames)


class Choice(Record):
    """With no `winner`, plain onnxruntime serves."""

    settings: EngineSettings
    winner: Trial | None
    trials: tuple[Trial, ...]


def device_folder(store: Store, model: ModelState) -> Path:
    return store.cache / network_key(model) / device_key()


def choice_file(store: Store, model: ModelState, settings: EngineSettings) -> Path:
    name = f"{settings.engine}-{settings.precision}-{settings.threads}.json"
    return device_folder(store, model) / name


def read_choice(path: Path) -> Choice | None:
    try:
        return Choice.read(path)
    except StoreError:
        return None
