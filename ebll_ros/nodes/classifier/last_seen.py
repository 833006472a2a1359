"""The frame in which each object was last seen, so that it can be taught by its ID later on."""

import time
from typing import Any, NamedTuple

from ebll_ros.perception.detection import Detection

REMEMBERED_SECONDS = 300
_MOST_TRACKS = 1000
_MOST_BYTES = 64 * 2**20


class Seen(NamedTuple):
    image: Any
    detection: Detection
    time: float


class LastSeen:
    """One thread at a time adds. Any may ask."""

    def __init__(self) -> None:
        self._tracks: dict[int, Seen] = {}

    def add(self, image: Any, objects: list[Detection]) -> None:
        now = time.monotonic()
        newest_first = {each.track: Seen(image, each, now) for each in objects}
        frames, size = {id(image)}, len(image.data)
        for track, seen in list(self._tracks.items())[:_MOST_TRACKS]:
            if track in newest_first:
                continue
            size += 0 if id(seen.image) in frames else len(seen.image.data)
            frames.add(id(seen.image))
            if size > _MOST_BYTES or now - seen.time > REMEMBERED_SECONDS:
                break
            newest_first[track] = seen
        self._tracks = newest_first

    def get(self, track: int) -> Seen | None:
        seen = self._tracks.get(track)
        return seen if seen and time.monotonic() - seen.time <= REMEMBERED_SECONDS else None
