"""Answers a request for one frame on the caller's thread, while the cameras go on being served."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from ebll_ros.engines.plans import Engine
from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Rgb
from ebll_ros.nodes.classifier.stream import Stream
from ebll_ros.nodes.common.camera import SyncedFrame
from ebll_ros.perception.detection import Detection
from ebll_ros.perception.perception import LoadedModel, Perception
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.readout.cells import Outputs
from ebll_ros.settings.base import check_names
from ebll_ros.settings.serving import AnswerSettings


class _TakingTurns(Engine):
    """Holds the lock for one pass at a time, so that a long search does not stall the cameras."""

    def __init__(self, engine: Engine, lock: AbstractContextManager[bool]) -> None:
        self.name = engine.name
        self._engine, self._lock = engine, lock

    def run(self, images: Rgb) -> Outputs:
        with self._lock:
            return self._engine.run(images)


class RequestContext:
    """`lock` is held while a camera's frame is answered. `recognizer` raises if none is loaded."""

    def __init__(
        self,
        streams: Mapping[str, Stream],
        recognizer: Callable[[], Recognizer],
        settings: Callable[[], AnswerSettings],
        lock: AbstractContextManager[bool],
    ) -> None:
        self.recognizer = recognizer
        self.settings = settings
        self._changed = threading.Condition()
        self._under_way = 0
        self._streams = streams
        self._lock = lock

    def stream(self, camera: str) -> Stream:
        """With no name, the first camera's."""
        if camera and "" in self._streams:
            raise EbllError(f"Unknown camera {camera!r}. There is only one, and it has no name.")
        name = camera or next(iter(self._streams))
        check_names([name], self._streams, "camera")
        return self._streams[name]

    @contextmanager
    def model(self, recognizer: Recognizer, settings: AnswerSettings) -> Iterator[LoadedModel]:
        model = recognizer.model(settings)
        with self._changed:
            self._under_way += 1
        try:
            yield model._replace(engine=_TakingTurns(model.engine, self._lock))
        finally:
            with self._changed:
                self._under_way -= 1
                self._changed.notify_all()

    def give_way(self, seconds: float) -> None:
        """Wait so long, or until no request is left. Frames that pile up would starve those."""
        with self._changed:
            self._changed.wait_for(lambda: not self._under_way, seconds)

    def search(self, stream: Stream, synced: SyncedFrame, unknown: bool) -> list[Detection]:
        """The objects in the whole of one of the camera's frames, with its topics' IDs."""
        recognizer = self.recognizer()
        with self.model(recognizer, self.settings()) as model:
            result = Perception().process(stream.observation(synced, recognizer), model)
            objects = [*result.objects, *(result.unknown_objects if unknown else ())]
            with self._lock:
                return stream.identify(synced, objects, model)
