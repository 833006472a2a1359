"""Remembers where the main object of each stored frame was found, and its features."""

from collections.abc import Collection

from ebll_ros.perception.evidence import PooledProposal

_LOCATORS = 2
"""A frame keeps the proposals of so many locators: the live version's, and a candidate's."""


class ProposalCache:
    """For one network, by each frame's checksum and each locator's."""

    def __init__(self) -> None:
        self._frames: dict[str, dict[str, PooledProposal]] = {}
        self.crops: dict[str, PooledProposal] = {}
        """The object that fills each frame, if the frame is taken for a crop."""

    def get(self, frame: str, locator: str, exact: bool) -> PooledProposal | None:
        """Unless `exact`, the latest proposal of another locator will do."""
        by_locator = self._frames.get(frame, {})
        if exact or locator in by_locator:
            return by_locator.get(locator)
        return next(reversed(by_locator.values()), None)

    def put(self, frame: str, locator: str, proposal: PooledProposal) -> None:
        earlier = self._frames.get(frame, {})
        entries = [(key, each) for key, each in earlier.items() if key != locator]
        entries.append((locator, proposal))
        self._frames[frame] = dict(entries[-_LOCATORS:])

    def retain(self, frames: Collection[str]) -> None:
        self._frames = {key: each for key, each in self._frames.items() if key in frames}
        self.crops = {key: each for key, each in self.crops.items() if key in frames}
