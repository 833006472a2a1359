"""How a goal of the `find` action ends."""

from enum import IntEnum


class FindCode(IntEnum):
    """The ERROR_ constants of Find.action."""

    NONE = 0
    BAD_REQUEST = 1
    NEVER_TAUGHT = 2
    NOT_SEEN = 3
    NO_DEPTH = 4
    NO_TRANSFORM = 5
    NO_CAMERA = 6
    CANCELLED = 7
