"""A frame in, its answer and its objects out: search, name, track, and place in space.

The classifier node, `ebll classify`, `ebll detect`, the reports and the gate all call
`Perception.process`, so they cannot differ in how they crop, resize or name a frame.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from ebll_ros.engines.plans import Engine
from ebll_ros.images.decode import AnyImage, pyramid_of
from ebll_ros.images.frame import Region
from ebll_ros.images.preprocess import clip
from ebll_ros.images.windows import Pyramid
from ebll_ros.perception.decoder import NOTHING, Answer, LabelDecoder
from ebll_ros.perception.detection import Detection
from ebll_ros.perception.lazy import LazyProperty
from ebll_ros.perception.main_object import ClassifiedRegion, classify_regions
from ebll_ros.perception.object_finder import ObjectFinder
from ebll_ros.perception.positions import AlignedDepth, with_positions
from ebll_ros.perception.smoothing import Smoother
from ebll_ros.settings.pixels import PixelRange


class LoadedModel(NamedTuple):
    """What answers a frame. `version` is 0 unless it is a stored one."""

    engine: Engine
    decoder: LabelDecoder
    version: int = 0


class Searching(Enum):
    """When the search for objects has a say in the main answer. It takes many more passes."""

    NEVER = auto()
    IF_UNKNOWN = auto()
    """A known answer is always among the objects, so the two agree, and most frames are quick."""
    ALWAYS = auto()
    """For a camera whose objects are published, since their names are averaged over its frames."""


@dataclass
class Observation:
    """One frame, and what else is known about it."""

    image: AnyImage
    time: float = 0.0
    """In seconds, on any steady clock."""
    region: Region | None = None
    """The part of the frame to look at. None is all of it."""
    boxes: Sequence[Region] | None = None
    """An outside detector's boxes, the main one first. They are named in place of `region`."""
    depth: AlignedDepth | None = None
    pixel_range: PixelRange = None

    @property
    def regions(self) -> Sequence[Region | None]:
        """Those that get an answer."""
        return [self.region] if self.boxes is None else self.boxes

    @LazyProperty
    def pyramid(self) -> Pyramid:
        """Made on first use, since a frame in which a detector found nothing is seldom read."""
        return pyramid_of(self.image, self.pixel_range)


@dataclass
class Result:
    """What is seen in one frame."""

    answer: Answer
    """Of the main object, after any smoothing."""
    answers: list[Answer]
    """One for each of the observation's `regions`, from this frame alone."""
    classified: list[ClassifiedRegion]
    """One for each of those regions, with the network's input and output. Empty with no model."""
    _find_objects: Callable[[], list[Detection]]
    _find_unknown: Callable[[list[Detection]], list[Detection]] = lambda known: []

    @LazyProperty
    def objects(self) -> list[Detection]:
        """The known objects in the observation's `region`, in the order of their tracks' IDs.

        They cost nothing until they are first read, which must be before the next frame's are.
        The tracks follow only the frames whose objects are read. If the frame's depth comes later
        than the frame, give it and these to `with_positions`.
        """
        return self._find_objects()

    @LazyProperty
    def unknown_objects(self) -> list[Detection]:
        """As `objects`, of the things that are none of the taught ones. That is another search."""
        return self._find_unknown(self.objects)


class Perception:
    """Remembers one camera's tracks and latest answers, also when the model changes.

    Give a picture that stands alone to a new one, which lists the most familiar object first.
    """

    def __init__(self) -> None:
        self._finder = ObjectFinder()
        self._smoother = Smoother()
        self._answer = self._first = NOTHING

    def follow(
        self, observation: Observation, model: LoadedModel, waited: float = 0
    ) -> tuple[Answer, list[Detection]] | None:
        """The last frame's answer, and its objects where they are now, with no pass of the network.

        None unless each object still looks the same or, with none, the whole view does. Either way,
        go on with `process`, which then names only some of them again. What that finds is given
        with the next frame. The longer this one has `waited`, the less time the search gets.
        """
        if observation.boxes is not None or model.engine.on_gpu:
            return None
        frame = observation.pyramid
        region = clip(observation.region, frame.width, frame.height)
        now = observation.time
        objects = self._finder.follow(frame.part(region), region, model.decoder, now, waited)
        return (self._answer, _placed(objects, observation)) if objects is not None else None

    def process(
        self,
        observation: Observation,
        model: LoadedModel | None,
        smoothing: float = 0.0,
        search_share: float | None = None,
        searching: Searching = Searching.NEVER,
    ) -> Result:
        """The main answer is averaged over `smoothing` seconds. With no `model`, it is NOTHING.

        The search for new objects takes that share of the time since the frame before, and goes on
        in later frames. With None, and on a GPU, it covers the whole of each frame.
        """
        if model is None:
            return Result(NOTHING, [NOTHING] * len(observation.regions), [], list)
        classified = _classify(observation, observation.regions, model)
        is_spared = not self._finder.needs_main(observation.time)
        is_alone = searching == Searching.NEVER
        answer_of = ClassifiedRegion.early_answer if is_alone else ClassifiedRegion.answer
        answers = [self._first] if is_spared else [*map(answer_of, classified)]
        answer = self._first = answers[0] if answers else NOTHING
        share = None if model.engine.on_gpu else search_share

        @cache
        def searched() -> ClassifiedRegion:
            # With a detector, the passes so far are of its boxes, and not of the whole region.
            if observation.boxes is None:
                return classified[0]
            return _classify(observation, [observation.region], model)[0]

        @cache
        def find_objects() -> list[Detection]:
            objects = self._finder.find(searched(), observation.time, share)
            return _placed(objects, observation)

        def find_unknown(known: list[Detection]) -> list[Detection]:
            unknown = self._finder.find_unknown(searched(), known, observation.time, share)
            return _placed(unknown, observation)

        is_searched = searching == Searching.ALWAYS or (
            searching == Searching.IF_UNKNOWN and not answer.known
        )
        if is_searched and observation.boxes is None:
            objects = find_objects()
            # An earlier frame's answer must not outlast its object.
            is_gone = is_spared and not objects and answer.known
            first = self._first = classified[0].answer() if is_gone else answer
            answer = _main_among(objects, first)
        if smoothing:
            source = (model.version, model.decoder.settings)
            answer = self._smoother.smoothed(answer, observation.time, smoothing, source)
        self._answer = answer
        return Result(answer, answers, classified, find_objects, find_unknown)

    def identify(
        self, objects: list[Detection], time: float, model: LoadedModel
    ) -> list[Detection]:
        """Give this camera's IDs to what a new `Perception` has found in its frame of `time`."""
        return self._finder.identify(objects, time, model.decoder.model.catalog.labels)


def _placed(objects: list[Detection], observation: Observation) -> list[Detection]:
    if observation.depth is None:
        return objects
    frame = observation.pyramid
    return with_positions(objects, (frame.width, frame.height), observation.depth)


def _main_among(objects: list[Detection], first: Answer) -> Answer:
    """The answer of the most prominent object, and of one with the `first` answer's name if any."""

    def rank(each: Detection) -> tuple[bool, float]:
        agrees = first.known and each.answer.label == first.label
        return agrees, each.answer.guesses[0].score * each.region.width * each.region.height

    return max(objects, key=rank).answer if objects else first


def _classify(
    observation: Observation, regions: Sequence[Region | None], model: LoadedModel
) -> list[ClassifiedRegion]:
    if not regions:
        return []
    return classify_regions(observation.pyramid, regions, model.engine, model.decoder)
