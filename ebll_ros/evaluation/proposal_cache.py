"""Remembers where the main object of each stored frame was found, and its features."""

from collections.abc import Collection

import numpy as np

from ebll_ros.perception.evidence import PooledProposal
from ebll_ros.readout.statistics import Floats

_LOCATORS = 2
"""A frame keeps the proposals of so many locators: the live version's, and a candidate's."""
_EARLIER_LOCATOR = ""
_MAIN, _CROP = "main", "crop"
_NUMBERS = len(PooledProposal._fields) - 1


class ProposalCache:
    """For one network, by each frame's checksum and each locator's."""

    def __init__(self) -> None:
        self._frames: dict[str, dict[str, PooledProposal]] = {}
        self.crops: dict[str, PooledProposal] = {}
        """The object that fills each frame, if the frame is taken for a crop."""

    def get(self, frame: str, locator: str, exact: bool) -> PooledProposal | None:
        """Unless `exact`, the latest proposal of another locator will do."""
        own = self._frames.get(frame, {}).get(locator)
        return own if exact else own or self.latest(frame)

    def latest(self, frame: str) -> PooledProposal | None:
        return next(reversed(self._frames.get(frame, {}).values()), None)

    def put(self, frame: str, locator: str, proposal: PooledProposal) -> None:
        earlier = self._frames.get(frame, {})
        entries = [(key, each) for key, each in earlier.items() if key != locator]
        entries.append((locator, proposal))
        self._frames[frame] = dict(entries[-_LOCATORS:])

    def to_arrays(self, frames: Collection[str]) -> dict[str, Floats]:
        """The latest proposals in `frames`, each named "FRAME.KIND", and without their locators."""
        mains = {frame: self.latest(frame) for frame in frames}
        return {
            f"{frame}.{kind}": np.append(proposal.features, np.array(proposal[1:], np.float32))
            for kind, proposals in ((_MAIN, mains), (_CROP, self.crops))
            for frame in frames
            if (proposal := proposals.get(frame))
        }

    def restore(self, name: str, array: Floats) -> None:
        """One of `to_arrays`. A main proposal then serves only where none has to be exact."""
        frame, kind = name.split(".")
        proposal = PooledProposal(array[:-_NUMBERS], *array[-_NUMBERS:].tolist())
        if kind == _CROP:
            self.crops[frame] = proposal
        else:
            self.put(frame, _EARLIER_LOCATOR, proposal)

    def retain(self, frames: Collection[str]) -> None:
        self._frames = {key: each for key, each in self._frames.items() if key in frames}
        self.crops = {key: each for key, each in self.crops.items() if key in frames}
