"""The latency of `objects` while small objects are followed, and the time of a whole search."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, median
from typing import Any

import cv2
import numpy as np
from std_msgs.msg import Header

from ebll_bench.lessons import teach_from_folder
from ebll_bench.speed.baseline_process import BaselineProcess
from ebll_bench.speed.detector import Detector
from ebll_bench.speed.teaching import await_engine
from ebll_bench.stopwatch import CAMERA_PERIOD, Stopwatch, latency_summary
from ebll_ros.images.drawn import draw_object
from ebll_ros.images.drawn_rooms import Room
from ebll_ros.images.frame import Rgb
from ebll_ros.nodes.common.lesson_frames import jpeg_message
from ebll_ros.nodes.common.messages import image_message
from ebll_ros.perception.perception import LoadedModel, Observation, Perception
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.progress import Progress
from ebll_ros.settings.serving import AnswerSettings, EngineSettings
from ebll_ros.simulation.stack import Stack
from ebll_ros.store.store import Store

_OBJECTS = 3
_PAN_FRAMES, _PAN_PIXELS, _NOISE = 60, 30, 2
"""The camera circles once in so many frames, with this radius, so all of the picture changes."""
_SETTLING_FRAMES = 60
_SEARCHES = 10
_LARGE, _JPEG_QUALITY = (1920, 1080), 80


def measure_objects(
    stack: Stack,
    labels: int,
    detector: Path | None,
    frames: int,
    scratch: Path,
    progress: Progress,
) -> dict[str, Any]:
    """`stack` has been taught the first drawn objects, and must have no subscriber to `objects`."""
    store, settings = Store(stack.store), EngineSettings.pick(stack.parameters)
    recognizer = Recognizer(store, store.open_live()[0], settings)
    model = recognizer.model(AnswerSettings.pick(stack.parameters))
    shown, rng = range(min(labels, _OBJECTS)), np.random.default_rng(0)
    rooms = [Room(number).far_away(shown, rng).pixels for number in range(_SEARCHES)]
    images = [image_message(each, Header()) for each in _panned(rooms[0], rng)]

    progress("timing whole searches", 0, 0)
    searches: dict[str, Callable[[Rgb], object]] = {
        "ours": lambda x: Perception().process(Observation(x), model).objects
    }
    result: dict[str, Any] = {"large_frames": _large_frames(model)}
    if detector:
        searches["detector"] = Detector(detector, settings.threads).boxes
        with closing(
            BaselineProcess(stack, scratch, "detector", "detector", str(detector))
        ) as node:
            rival = Stopwatch(stack.client.ros, node.check, "detector", boxes=True)
            rival.connect(images[0])
            # It gets each frame only once it has answered the last, so none has to wait.
            answered = [rival.answer(each) for each in islice(cycle(images), frames // 2)]
        result["detector"] = latency_summary(answered)
    result["search_ms"] = {name: _median_ms(each, rooms) for name, each in searches.items()}

    progress("following objects", 0, 0)
    watch = Stopwatch(stack.client.ros, stack.check, boxes=True)
    watch.connect(images[0])
    camera = watch.run_camera(cycle(images), CAMERA_PERIOD)
    idle = list(islice(camera, _SETTLING_FRAMES + frames))[_SETTLING_FRAMES:]
    known = len(stack.client.labels())
    ticket = teach_from_folder(stack.client, scratch / "beside", range(known, known + 1), 30)
    busy = []
    for frame in camera:
        status = stack.client.status(ticket)
        if status and status.ended:
            break
        if status and status.quick_version:
            busy.append(frame)
    watch.await_last_answer(busy[-1])
    watch.close()
    await_engine(stack)
    return result | {
        "objects_shown": len(shown),
        "objects_found": round(mean(each.boxes for each in idle if each.latency), 2),
        "idle": latency_summary(idle),
        "training": latency_summary(busy),
    }


def _panned(pixels: Rgb, rng: np.random.Generator) -> list[Rgb]:
    frames = []
    for angle in np.linspace(0, 2 * np.pi, _PAN_FRAMES, endpoint=False):
        pose = np.c_[np.eye(2), _PAN_PIXELS * np.array((np.cos(angle), np.sin(angle)))]
        moved = cv2.warpAffine(pixels, pose, pixels.shape[1::-1], borderMode=cv2.BORDER_REFLECT)
        frames.append((moved + rng.normal(0, _NOISE, moved.shape)).clip(0, 255).astype(np.uint8))
    return frames


def _large_frames(model: LoadedModel) -> dict[str, dict[str, float]]:
    """Milliseconds from a message to its `classification`, in this process."""
    rng = np.random.default_rng(0)
    small, large = ([draw_object(0, rng, size) for _ in range(20)] for size in ((640, 480), _LARGE))
    encoders: dict[str, Callable[[Rgb], Any]] = {
        "raw": lambda pixels: image_message(pixels, Header()),
        "jpeg": lambda pixels: jpeg_message(pixels, Header(), _JPEG_QUALITY),
    }

    def classify(message: Any) -> None:
        Perception().process(Observation(message), model)

    return {
        name: {
            "640 x 480": _median_ms(classify, [*map(encode, small)] * 3),
            "1920 x 1080": _median_ms(classify, [*map(encode, large)] * 3),
        }
        for name, encode in encoders.items()
    }


def _median_ms(work: Callable[[Any], object], inputs: Sequence[Any]) -> float:
    seconds = []
    for each in inputs:
        start = time.perf_counter()
        work(each)
        seconds.append(time.perf_counter() - start)
    return round(1000 * median(seconds), 2)
