"""Follows objects from frame to frame, so that each keeps its ID and its name."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from ebll_ros.images.frame import Region
from ebll_ros.perception.decoder import Guess
from ebll_ros.perception.search import Detection

_LOST_SECONDS, _LOST_FRAMES = 1.0, 3
"""A track ends when it has been out of sight for longer than both."""
_STALE_SECONDS = 5
"""It also ends after so long with no frame at all."""
_REACH = 1.0
"""How far a box's centre may move between two detections, as a multiple of its size."""
_NEW_EVIDENCE = 0.3
"""The weight of the newest frame in a track's scores."""
_KEEP_SHARE = 0.4
"""An object that is being followed stays known down to this share of `strictness`."""


@dataclass
class _Track:
    id: int
    region: Region
    seen: float
    missed: int = 0
    scores: dict[tuple[int, str], float] = field(default_factory=dict)

    def cost(self, detection: Detection) -> float:
        """The distance in box sizes, plus up to as much again for looking like something else."""
        (x, y, width, height), new = self.region, detection.region
        shift = np.array(
            [new.x - x + (new.width - width) / 2, new.y - y + (new.height - height) / 2]
        )
        distance = float(np.abs(2 * shift / (width + new.width, height + new.height)).max())
        if distance > _REACH:
            return np.inf
        guesses = detection.answer.guesses
        return distance + 1 - sum((x.score * self.scores.get(x[:2], 0)) ** 0.5 for x in guesses)

    def follow(self, detection: Detection, now: float) -> Detection:
        self.region, self.seen, self.missed = detection.region, now, 0
        weight = _NEW_EVIDENCE if self.scores else 1
        scores = defaultdict(float, {key: (1 - weight) * old for key, old in self.scores.items()})
        for guess in detection.answer.guesses:
            scores[guess[:2]] += weight * guess.score
        best = sorted(scores, key=scores.__getitem__, reverse=True)
        self.scores = {key: scores[key] for key in best[: len(detection.answer.guesses) + 2]}
        guesses = [Guess(*key, scores[key]) for key in best[: len(detection.answer.guesses)]]
        answer = detection.answer._replace(guesses=guesses, known=True)
        return Detection(detection.region, answer, self.id)


class Tracker:
    """For one camera. IDs start at 1, and are not used again."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._ids = count(1)

    def update(
        self, candidates: list[Detection], now: float, strictness: float, labels: dict[int, str]
    ) -> list[Detection]:
        """The known objects among one frame's `Search.candidates`, in order of their IDs.

        `now` is in seconds. `labels` are the live version's, which may have changed.
        """
        self._tracks = [
            track
            for track in self._tracks
            if abs(now - track.seen)
            <= (_STALE_SECONDS if track.missed < _LOST_FRAMES else _LOST_SECONDS)
        ]
        for track in self._tracks:
            track.missed += 1
            track.scores = {(i, labels[i]): x for (i, _), x in track.scores.items() if i in labels}
        waiting = [x for x in candidates if x.answer.familiarity >= _KEEP_SHARE * strictness]
        pairs = [(track.cost(x), track, x) for track in self._tracks for x in waiting]
        found = []
        for cost, track, detection in sorted(pairs, key=lambda pair: pair[0]):
            if np.isfinite(cost) and track.missed and detection in waiting:
                waiting.remove(detection)
                found.append(track.follow(detection, now))
        for detection in (each for each in waiting if each.answer.known):
            self._tracks.append(_Track(next(self._ids), detection.region, now))
            found.append(self._tracks[-1].follow(detection, now))
        return sorted(found, key=lambda each: each.track)
