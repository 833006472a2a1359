"""Follows objects from frame to frame, so that each keeps its ID and its name."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from ebll_ros.images.frame import Region
from ebll_ros.perception.decoder import Guess
from ebll_ros.perception.detection import Detection
from ebll_ros.readout.similarity import unit
from ebll_ros.readout.statistics import Floats

_LOST_SECONDS, _LOST_FRAMES = 1.0, 3
"""A track ends when it has been out of sight for longer than both."""
_STALE_SECONDS = 5
"""It also ends after so long with no frame at all."""
_REACH, _REACH_OF_SAME_NAME = 1.0, 3.0
"""How far a box's centre may be from where it was expected, as a multiple of its size."""
_SAME_NAME = 0.6
"""The least similarity of two sets of scores that count as the same name."""
_MOST_EXTRAPOLATED = 1.5
"""An object is expected to keep its velocity for so many times as long as that was measured."""
_NEW_EVIDENCE = 0.3
"""The weight of the newest frame in a track's scores."""
_SPARE_GUESSES = 2
"""A track remembers so many more labels than an answer lists, so that they can catch up."""
_SAME_THING = 0.4
"""The least cosine between a track's appearance and that of the object which continues it."""


class Expected(NamedTuple):
    """Where a track's object should be by now. That may lie outside the frame."""

    track: int
    region: Region
    is_lost: bool
    """Whether the last frame lacked it."""


@dataclass
class _Track:
    id: int
    region: Region
    seen: float
    missed: int = 0
    scores: dict[tuple[int, str], float] = field(default_factory=dict)
    """By each label's ID and name."""
    last_move: tuple[float, float] = (0, 0)
    last_move_seconds: float = math.inf
    appearance: Floats | None = None

    def expected(self, now: float) -> Region:
        moves = min(abs(now - self.seen) / self.last_move_seconds, _MOST_EXTRAPOLATED)
        across, down = (round(moves * each) for each in self.last_move)
        return self.region._replace(x=self.region.x + across, y=self.region.y + down)

    def has_ended(self, now: float) -> bool:
        patience = _STALE_SECONDS if self.missed < _LOST_FRAMES else _LOST_SECONDS
        return abs(now - self.seen) > patience

    def relabel(self, labels: dict[int, str]) -> None:
        """Follow the labels that were renamed. It loses its scores if its name is forgotten."""
        if self.scores and next(iter(self.scores))[0] not in labels:
            self.scores = {}
        self.scores = {
            (label_id, labels[label_id]): score
            for (label_id, _), score in self.scores.items()
            if label_id in labels
        }

    def cost(self, detection: Detection, now: float) -> float:
        """The distance in box sizes, plus up to as much again for looking like something else."""
        own, other = self.appearance, detection.appearance
        if own is not None and other is not None and own @ other < _SAME_THING:
            return math.inf
        # It may also have stopped.
        distance = min(_distance(x, detection.region) for x in (self.expected(now), self.region))
        # The Bhattacharyya coefficient of the two sets of scores.
        similarity: float = sum(
            (score * self.scores.get((label_id, label), 0)) ** 0.5
            for label_id, label, score in detection.answer.guesses
        )
        reach = _REACH_OF_SAME_NAME if similarity >= _SAME_NAME else _REACH
        return distance + 1 - similarity if distance <= reach else math.inf

    def follow(self, detection: Detection, now: float) -> Detection:
        """Move to `detection`, and give it this track's ID and averaged scores."""
        if now != self.seen:
            self.last_move = _move(self.region, detection.region)
            self.last_move_seconds = abs(now - self.seen)
        self.region = detection.region
        self.seen = now
        self.missed = 0
        own, other = self.appearance, detection.appearance
        self.appearance = other if own is None or other is None else unit((own + other)[None])[0]
        weight = _NEW_EVIDENCE if self.scores else 1
        scores = defaultdict(float, {key: (1 - weight) * old for key, old in self.scores.items()})
        for label_id, label, score in detection.answer.guesses:
            scores[label_id, label] += weight * score
        best = sorted(scores, key=scores.__getitem__, reverse=True)
        listed = len(detection.answer.guesses)
        self.scores = {key: scores[key] for key in best[: listed + _SPARE_GUESSES]}
        guesses = [Guess(*key, scores[key]) for key in best[:listed]]
        answer = detection.answer._replace(guesses=guesses)
        return detection._replace(answer=answer, track=self.id)


def _move(old: Region, new: Region) -> tuple[float, float]:
    """Of the centre."""
    across = new.x - old.x + (new.width - old.width) / 2
    down = new.y - old.y + (new.height - old.height) / 2
    return across, down


def _distance(old: Region, new: Region) -> float:
    """Between the centres, along the axis where it is more, as a multiple of the mean side."""
    across, down = _move(old, new)
    mean_width = (old.width + new.width) / 2
    mean_height = (old.height + new.height) / 2
    return max(abs(across) / mean_width, abs(down) / mean_height)


class Tracker:
    """For one camera. IDs start at 1, and are not used again. Trackers may share their `ids`."""

    def __init__(self, ids: Iterator[int] | None = None) -> None:
        self._tracks: list[_Track] = []
        self._ids = ids or count(1)

    def expected(self, now: float) -> list[Expected]:
        tracks = (each for each in self._tracks if not each.has_ended(now))
        return [Expected(each.id, each.expected(now), each.missed > 0) for each in tracks]

    def forget_appearances(self) -> None:
        """Those that another version gives cannot be compared with them."""
        for track in self._tracks:
            track.appearance = None

    def update(
        self, detections: list[Detection], now: float, labels: dict[int, str]
    ) -> list[Detection]:
        """One frame's `detections` of known objects, with their IDs and in the order of those.

        `now` is in seconds. `labels` are the live version's, which may have changed.
        """
        pairs = self._paired(detections, now, labels)
        for track in self._tracks:
            track.missed += 1
        return [track.follow(detection, now) for track, detection in pairs]

    def identify(
        self, detections: list[Detection], then: float, labels: dict[int, str]
    ) -> list[Detection]:
        """As `update`, for a frame that was searched on the side, while later ones went by."""
        pairs = self._paired(detections, then, labels)
        for track, detection in pairs:
            if track.seen <= then:
                track.follow(detection, then)
        return [detection._replace(track=track.id) for track, detection in pairs]

    def _paired(
        self, detections: list[Detection], now: float, labels: dict[int, str]
    ) -> list[tuple[_Track, Detection]]:
        """Each detection with the track that it continues or begins, in the order of the IDs."""
        for track in self._tracks:
            track.relabel(labels)
        self._tracks = [x for x in self._tracks if x.scores and not x.has_ended(now)]
        unmatched = dict(enumerate(detections))
        costs = [
            (track.cost(each, now), track, index)
            for track in self._tracks
            for index, each in unmatched.items()
        ]
        pairs: dict[int, tuple[_Track, Detection]] = {}
        for cost, track, index in sorted(costs, key=lambda each: each[0]):
            if math.isfinite(cost) and track.id not in pairs and index in unmatched:
                pairs[track.id] = track, unmatched.pop(index)
        for detection in unmatched.values():
            track = _Track(next(self._ids), detection.region, now)
            self._tracks.append(track)
            pairs[track.id] = track, detection
        return [pairs[key] for key in sorted(pairs)]
