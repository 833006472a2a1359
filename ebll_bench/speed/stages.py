"""Times the classifier's steps in this process, with no ROS between them."""

import time
from statistics import median
from typing import Any

from ebll_ros.images.decode import network_inputs
from ebll_ros.perception.proposals import pool_proposal
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.perception.suppression import MOST_OBJECTS
from ebll_ros.settings.serving import AnswerSettings, EngineSettings
from ebll_ros.simulation.stack import Stack
from ebll_ros.store.store import Store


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
        pixels = network_inputs(image, self._recognizer.size)
        resized = time.perf_counter()
        outputs = self._recognizer.engine.run(pixels)
        embedded = time.perf_counter()
        decoder = self._decoder
        if not decoder.is_final(*decoder.first_answers(outputs.embedding)) and decoder.locator:
            main = decoder.locator.propose(outputs.cells[0], MOST_OBJECTS)[0]
            decoder.name_object(pool_proposal(main, outputs, decoder.adapter))
        self._seconds["readout"].append(time.perf_counter() - embedded)
        self._seconds["resize"].append(resized - start)
        return embedded - resized

    def medians_ms(self) -> dict[str, float]:
        """Of the steps before and after the network."""
        return {name: 1000 * median(each) for name, each in self._seconds.items()}
