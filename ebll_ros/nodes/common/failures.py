"""How a SubmitCandidate reply says what kind of failure it reports.

The reply has no field for that, so the word for the kind is its only warning.
"""

from ebll_ros.errors import EbllError
from ebll_ros.store.files import StoreError, UnreadableError

_KINDS = {"unreadable": UnreadableError, "store": StoreError}


def failure_word(error: StoreError) -> str:
    return next(word for word, kind in _KINDS.items() if isinstance(error, kind))


def failure_of(warnings: list[str], message: str) -> EbllError:
    return _KINDS.get("".join(warnings), EbllError)(message)
