"""Fits the size of a chunk, and the wait for it, to the link that carries it."""

from ebll_ros.fleet.releases import CHUNK_BYTES

_LEAST_BYTES = 8_000
_AIM_SECONDS = 1.0
"""Long against a round trip, and short enough that a chunk does not clog the link for others."""
_LEAST_PATIENCE = 3.0


class Pacing:
    """`length` is how many bytes to ask for next, and `patience` when to ask again, in seconds.

    DDS repairs lost packets itself. A request is repeated only in case its server was restarted.
    """

    def __init__(self) -> None:
        self.length = 4 * _LEAST_BYTES
        self.patience = _LEAST_PATIENCE

    def record(self, size: int, seconds: float) -> None:
        """A response of `size` bytes came so long after its request."""
        self.patience = max(_LEAST_PATIENCE, min(3 * seconds, 30))
        if seconds > 2 * _AIM_SECONDS:
            self.length = max(_LEAST_BYTES, self.length // 2)
        elif seconds < _AIM_SECONDS / 2 and size >= self.length:
            self.length = min(CHUNK_BYTES, 2 * self.length)
