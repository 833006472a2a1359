"""The boxes that a version finds in a picture, as `ebll detect` gives them."""

import threading
from collections import OrderedDict
from collections.abc import Callable

from ebll_ros.engines.plans import Engine
from ebll_ros.evaluation.box_metrics import FoundBox
from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.images.frame import Rgb
from ebll_ros.perception.perception import Observation, Perception, Result
from ebll_ros.progress import Progress, silent
from ebll_ros.readout.cells import Outputs
from ebll_ros.settings.serving import DecisionSettings
from ebll_ros.store.files import digest_of
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.model_state import ModelState

_MOST_RESULTS = 256
_MOST_CALLS = 64
_LEARNED = {"architecture", "parts", "statistics", "objects", "locator", "lessons"}

_Key = tuple[str, float, str]
"""What a version has learned, the strictness, and the picture."""
_Found = list[tuple[int, FoundBox]]
"""Each box with its label's ID, since the label may be renamed."""
Find = Callable[[str, Callable[[], Rgb]], list[FoundBox]]
"""Takes a picture's checksum, and a function that reads it. The best box comes first."""


def boxes_of(result: Result) -> list[FoundBox]:
    """The best first."""
    found = []
    for each in result.objects:
        _, label, score = each.answer.guesses[0]
        found.append(FoundBox(label, each.region, score, each.answer.familiarity, each.appearance))
    return sorted(found, key=lambda each: -each.score)


class _Remembering(Engine):
    """For one picture. Two versions with the same backbone make mostly the same passes over it."""

    def __init__(self, engine: Engine, image: str) -> None:
        self.name, self.engine, self.image = engine.name, engine, image
        self.searching = threading.Lock()
        self._outputs: dict[str, Outputs] = {}

    def run(self, images: Rgb) -> Outputs:
        key = digest_of(images.tobytes())
        outputs = self._outputs.get(key) or self.engine.run(images)
        if len(self._outputs) < _MOST_CALLS:
            self._outputs[key] = outputs
        return outputs


class BoxFinder:
    """It remembers the latest results, so that a version is searched once as a candidate, and not
    again for its report or when the next one is compared with it. Any thread may use it.
    """

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._results: OrderedDict[_Key, _Found] = OrderedDict()
        self._latest: _Remembering | None = None
        self._lock = threading.Lock()

    def of(
        self, manifest: Manifest, model: ModelState, strictness: float, progress: Progress = silent
    ) -> Find:
        learned = digest_of(manifest.model_dump_json(include=_LEARNED).encode())
        names = model.catalog.labels
        ids = {name: label for label, name in names.items()}

        def find(image: str, read: Callable[[], Rgb]) -> list[FoundBox]:
            if not model.locator:
                return []
            key = learned, strictness, image
            found = self._result(key)
            if found is None:
                progress("searching scenes", 0, 1)
                loaded = self._evaluator.loaded(model, DecisionSettings(strictness=strictness))
                engine = self._remembering(loaded.engine, image)
                # The same search may be under way, as work ahead for a lesson.
                with engine.searching:
                    found = self._result(key)
                    if found is None:
                        served = loaded._replace(engine=engine)
                        boxes = boxes_of(Perception().process(Observation(read()), served))
                        found = [(ids[each.label], each) for each in boxes]
                        self._keep(key, found)
            return [each._replace(label=names[label]) for label, each in found]

        return find

    def _remembering(self, engine: Engine, image: str) -> _Remembering:
        with self._lock:
            latest = self._latest
            if not (latest and latest.engine is engine and latest.image == image):
                latest = self._latest = _Remembering(engine, image)
            return latest

    def _result(self, key: _Key) -> _Found | None:
        with self._lock:
            if key in self._results:
                self._results.move_to_end(key)
            return self._results.get(key)

    def _keep(self, key: _Key, found: _Found) -> None:
        with self._lock:
            self._results[key] = found
            if len(self._results) > _MOST_RESULTS:
                self._results.popitem(last=False)
