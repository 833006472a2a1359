"""Follows objects from frame to frame, so that each keeps its ID and its name."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count

from ebll_ros.images.frame import Region
from ebll_ros.perception.decoder import Guess
from ebll_ros.perception.detection import Detection

_LOST_SECONDS, _LOST_FRAMES = 1.0, 3
"""A track ends when it has been out of sight for longer than both."""
_STALE_SECONDS = 5
"""It also ends after so long with no frame at all."""
_REACH = 1.0
"""How far a box's centre may move between two detections, as a multiple of its size."""
_NEW_EVIDENCE = 0.3
"""The weight of the newest frame in a track's scores."""
_SPARE_GUESSES = 2
"""A track remembers so many more labels than an answer lists, so that they can catch up."""
_KEEP_SHARE = 0.4
"""An object that is being followed stays known down to this share of `strictness`."""


@dataclass
class _Track:
    id: int
    region: Region
    seen: float
    missed: int = 0
    scores: dict[tuple[int, str], float] = field(default_factory=dict)
    """By each label's ID and name."""

    def has_ended(self, now: float) -> bool:
        patience = _STALE_SECONDS if self.missed < _LOST_FRAMES else _LOST_SECONDS
        return abs(now - self.seen) > patience

    def relabel(self, labels: dict[int, str]) -> None:
        """Follow the labels that were renamed, and drop those that were forgotten."""
        self.scores = {
            (label_id, labels[label_id]): score
            for (label_id, _), score in self.scores.items()
            if label_id in labels
        }

    def cost(self, detection: Detection) -> float:
        """The distance in box sizes, plus up to as much again for looking like something else."""
        distance = _distance(self.region, detection.region)
        if distance > _REACH:
            return math.inf
        # The Bhattacharyya coefficient of the two sets of scores.
        similarity: float = sum(
            (score * self.scores.get((label_id, label), 0)) ** 0.5
            for label_id, label, score in detection.answer.guesses
        )
        return distance + 1 - similarity

    def follow(self, detection: Detection, now: float) -> Detection:
        """Move to `detection`, and give it this track's ID and averaged scores."""
        self.region = detection.region
        self.seen = now
        self.missed = 0
        weight = _NEW_EVIDENCE if self.scores else 1
        scores = defaultdict(float, {key: (1 - weight) * old for key, old in self.scores.items()})
        for label_id, label, score in detection.answer.guesses:
            scores[label_id, label] += weight * score
        best = sorted(scores, key=scores.__getitem__, reverse=True)
        listed = len(detection.answer.guesses)
        self.scores = {key: scores[key] for key in best[: listed + _SPARE_GUESSES]}
        guesses = [Guess(*key, scores[key]) for key in best[:listed]]
        answer = detection.answer._replace(guesses=guesses, known=True)
        return detection._replace(answer=answer, track=self.id)


def _distance(old: Region, new: Region) -> float:
    """Between the centres, along the axis where it is more, as a multiple of the mean side."""
    across = new.x - old.x + (new.width - old.width) / 2
    down = new.y - old.y + (new.height - old.height) / 2
    mean_width = (old.width + new.width) / 2
    mean_height = (old.height + new.height) / 2
    return max(abs(across) / mean_width, abs(down) / mean_height)


class Tracker:
    """For one camera. IDs start at 1, and are not used again."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._ids = count(1)

    def update(
        self, detections: list[Detection], now: float, strictness: float, labels: dict[int, str]
    ) -> list[Detection]:
        """The known objects among one frame's `Search.detections`, in order of their IDs.

        `now` is in seconds. `labels` are the live version's, which may have changed.
        """
        self._tracks = [track for track in self._tracks if not track.has_ended(now)]
        for track in self._tracks:
            track.missed += 1
            track.relabel(labels)
        least_familiarity = _KEEP_SHARE * strictness
        unmatched = [each for each in detections if each.answer.familiarity >= least_familiarity]
        pairs = [(track.cost(each), track, each) for track in self._tracks for each in unmatched]
        found = []
        for cost, track, detection in sorted(pairs, key=lambda pair: pair[0]):
            are_both_free = track.missed > 0 and detection in unmatched
            if math.isfinite(cost) and are_both_free:
                unmatched.remove(detection)
                found.append(track.follow(detection, now))
        for detection in unmatched:
            if detection.answer.known:
                track = _Track(next(self._ids), detection.region, now)
                self._tracks.append(track)
                found.append(track.follow(detection, now))
        return sorted(found, key=lambda each: each.track)
