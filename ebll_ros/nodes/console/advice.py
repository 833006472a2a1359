"""Picks the advice on showing an object out of a job's warnings, and says each piece once."""

from collections import defaultdict
from collections.abc import Iterable

from ebll_ros.masks.advice import COME_CLOSER, FRAME_FAULTS, MOVE_IT, NO_OBJECT, TURN_IT

_TURN_AND_MOVE = FRAME_FAULTS["alike"]
_PIECES = (*FRAME_FAULTS.values(), COME_CLOSER, MOVE_IT, NO_OBJECT, TURN_IT)


def split_advice(warnings: Iterable[str], label: str) -> tuple[list[str], list[str]]:
    """The advice and the other warnings. Advice names a label only if it is not the job's own."""
    others = []
    pieces: defaultdict[str, list[str]] = defaultdict(list)
    for warning in warnings:
        if piece := next((each for each in _PIECES if warning.endswith(each)), ""):
            subject = warning.removesuffix(piece).removesuffix(": ")
            # An object that stays at one spot was not turned either.
            merged = _TURN_AND_MOVE if piece == MOVE_IT else piece
            pieces["" if subject == repr(label) else subject].append(merged)
        else:
            others.append(warning)
    subjects: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for subject, own in pieces.items():
        for piece in own:
            if piece != TURN_IT or _TURN_AND_MOVE not in (*own, *pieces.get("", ())):
                subjects[piece][subject] = None
    advice = [
        piece if "" in named else f"{', '.join(named)}: {piece}"
        for piece, named in subjects.items()
    ]
    return advice, others
