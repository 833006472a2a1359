"""Remembers where the main object of each stored frame was found, and its features."""

from collections.abc import Collection

from ebll_ros.perception.sightings import Sighting

_LOCATORS = 2
"""A frame keeps the sightings of so many locators: the live version's, and a candidate's."""


class SightingCache:
    """For one network, by each frame's checksum and each locator's."""

    def __init__(self) -> None:
        self._frames: dict[str, dict[str, Sighting]] = {}

    def get(self, frame: str, locator: str, exact: bool) -> Sighting | None:
        """Unless `exact`, the latest sighting by another locator will do."""
        known = self._frames.get(frame, {})
        return known.get(locator) or (None if exact else next(reversed(known.values()), None))

    def put(self, frame: str, locator: str, sighting: Sighting) -> None:
        others = [each for each in self._frames.get(frame, {}).items() if each[0] != locator]
        self._frames[frame] = dict([*others, (locator, sighting)][-_LOCATORS:])

    def retain(self, frames: Collection[str]) -> None:
        self._frames = {key: each for key, each in self._frames.items() if key in frames}
