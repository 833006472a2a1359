"""The boxes that a version finds in a picture, as `ebll detect` gives them."""

import threading
from collections import OrderedDict
from collections.abc import Callable

from ebll_ros.evaluation.box_metrics import FoundBox
from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.images.frame import Rgb
from ebll_ros.perception.perception import Observation, Perception, Result
from ebll_ros.progress import Progress, silent
from ebll_ros.settings.serving import DecisionSettings
from ebll_ros.store.files import digest_of
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.model_state import ModelState

_MOST_RESULTS = 256
_LEARNED = {"architecture", "parts", "statistics", "objects", "locator", "lessons"}

Find = Callable[[str, Callable[[], Rgb]], list[FoundBox]]
"""Takes a picture's checksum, and a function that reads it. The best box comes first."""


def boxes_of(result: Result) -> list[FoundBox]:
    """The best first."""
    found = []
    for each in result.objects:
        _, label, score = each.answer.guesses[0]
        found.append(FoundBox(label, each.region, score, each.answer.familiarity, each.appearance))
    return sorted(found, key=lambda each: -each.score)


class BoxFinder:
    """It remembers the latest results, so that a version is searched once as a candidate, and not
    again for its report or when the next one is compared with it. Any thread may use it.
    """

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._results: OrderedDict[tuple[str, float, str], list[tuple[int, FoundBox]]] = (
            OrderedDict()
        )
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
            found = self._results.get(key)
            if found is None:
                progress("searching scenes", 0, 1)
                loaded = self._evaluator.loaded(model, DecisionSettings(strictness=strictness))
                boxes = boxes_of(Perception().process(Observation(read()), loaded))
                found = [(ids[each.label], each) for each in boxes]
            with self._lock:
                self._results[key] = found
                self._results.move_to_end(key)
                if len(self._results) > _MOST_RESULTS:
                    self._results.popitem(last=False)
            return [each._replace(label=names[label]) for label, each in found]

        return find
