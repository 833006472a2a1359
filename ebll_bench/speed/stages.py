"""Times the classifier's steps in this process, with no ROS between them."""

import time
from statistics import median
from typing import Any

from ebll_ros.engines.plans import Engine
from ebll_ros.images.decode import pyramid_of
from ebll_ros.images.frame import Rgb
from ebll_ros.perception.main_object import ClassifiedRegion, FirstPass
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.readout.cells import Outputs
from ebll_ros.settings.serving import AnswerSettings, EngineSettings
from ebll_ros.simulation.stack import Stack
from ebll_ros.store.store import Store


class _Repeating(Engine):
    """Gives the first pass's outputs again, so that a second pass does not count as the readout."""

    def __init__(self, outputs: Outputs) -> None:
        self._outputs = outputs

    def run(self, images: Rgb) -> Outputs:
        return self._outputs


class StageTimer:
    """Uses the live version of `stack`'s store, on the engine that its classifier has chosen."""

    def __init__(self, stack: Stack) -> None:
        store = Store(stack.store)
        values = stack.parameters
        self._recognizer = Recognizer(store, store.open_live()[0], EngineSettings.pick(values))
        self._decoder = self._recognizer.decoder(AnswerSettings.pick(values))
        self._seconds: dict[str, list[float]] = {"resize": [], "readout": []}

    def time(self, image: Any) -> float:
        """Run all steps on an `Image` message, and return the seconds of the network alone."""
        start = time.perf_counter()
        frame = pyramid_of(image)
        pixels = frame.fitted(self._recognizer.size)[None]
        resized = time.perf_counter()
        outputs = self._recognizer.engine.run(pixels)
        embedded = time.perf_counter()
        first_pass = FirstPass(pixels[0], outputs, self._decoder.picture_adapter)
        engine = _Repeating(outputs)
        ClassifiedRegion(frame, None, first_pass, engine, self._decoder).early_answer()
        self._seconds["readout"].append(time.perf_counter() - embedded)
        self._seconds["resize"].append(resized - start)
        return embedded - resized

    def medians_ms(self) -> dict[str, float]:
        """Of the steps before and after the network."""
        return {name: 1000 * median(each) for name, each in self._seconds.items()}
