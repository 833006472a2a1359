"""Decide whether a candidate may replace the live version, from their answers on the same frames.

Only frames that one version gets right and the other wrong say which is better, so the gate runs
a sign test on those (McNemar's test).
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ebll_ros.evaluation.outcomes import Outcome
from ebll_ros.readout.scores import prior_of
from ebll_ros.readout.statistics import Floats
from ebll_ros.settings.gate import GateSettings
from ebll_ros.store.model_state import ModelState

TRADE = 0.05
"""What one part of the holdout may lose beyond the tolerance, while the whole holds up."""

MORE_UNKNOWN = 0.2
"""What share of the rightly named frames may turn unknown, beyond the tolerance."""

_FEWEST_FRAMES = 15

ADVICE = {
    "quick": "Check that the lesson shows the objects that it names, then teach it again.",
    "trained": "Teach it again with more varied frames, fewer epochs or a lower learning rate.",
}


class Verdict(NamedTuple):
    accepted: bool
    reason: str


class _Pair(NamedTuple):
    live: Outcome
    candidate: Outcome


def judge(
    live: Sequence[Outcome],
    candidate: Sequence[Outcome],
    fresh: Sequence[bool],
    kind: Literal["quick", "trained"],
    settings: GateSettings,
    alike: float = 1.0,
) -> Verdict:
    """Compare two versions frame by frame. `fresh` marks the holdout of the new lesson.

    `alike` is the `resemblance` of their networks.
    """
    old: list[_Pair] = []
    new: list[_Pair] = []
    for before, after, is_fresh in zip(live, candidate, fresh, strict=True):
        if not after.simulated:
            (new if is_fresh else old).append(_Pair(before, after))
    if not old and not new:
        return Verdict(True, "Accepted unchecked: there are no holdout frames to compare on.")

    # A new label that looks like an old one fairly takes some of its frames.
    arrivals = _arrivals(old, new) if kind == "quick" else set()
    weighed = [pair for pair in old if pair.candidate.guess not in arrivals]
    faults = [*_losses(weighed, new, settings), *_turned_unknown(old + new, settings)]
    if kind == "quick":
        faults += _guesswork([pair.candidate for pair in new], settings)
    if alike < settings.gate_resemblance and settings.gate_tolerance < 1:
        faults.append(
            f"Training has overwritten the network: its features correlate {alike:.2f} with the "
            f"live ones, and gate_resemblance asks for {settings.gate_resemblance:g}."
        )
    if faults:
        return Verdict(False, f"{faults[0]} {ADVICE[kind]}")

    parts = {"earlier lessons": old, "this lesson": new}
    counts = "; on ".join(_tally(name, pairs) for name, pairs in parts.items() if pairs)
    taken = [frame for frame in _lost(old) if frame.guess in arrivals]
    remark = f" A new label looks like an old one. {_commonest(taken)}" if taken else ""
    return Verdict(True, f"No clear harm. On {counts}.{remark}")


def resemblance(live: Floats, candidate: Floats, model: ModelState) -> float:
    """The correlation of two networks' features of the same frames, in `model`'s last stage.

    The readout also sees early stages, so its answers can hide that the last has been wrecked.
    """
    if len(live) < _FEWEST_FRAMES:
        return 1.0
    _, early = prior_of(model.parts)
    before, after = (each[:, early:] - each[:, early:].mean(0) for each in (live, candidate))
    if np.array_equal(before, after):
        return 1.0
    lengths = np.linalg.norm(before) * np.linalg.norm(after)
    return max(0.0, float(np.vdot(before, after) / (lengths + 1e-12)))


def _arrivals(old: list[_Pair], new: list[_Pair]) -> set[str]:
    """The lesson's labels of which the live version shows no knowledge."""
    known = {pair.live.label for pair in old} | {pair.live.guess for pair in old + new}
    return {pair.live.label for pair in new} - known - {""}


def _losses(old: list[_Pair], new: list[_Pair], settings: GateSettings) -> Iterator[str]:
    tasks: dict[str, list[_Pair]] = {}
    for pair in old:
        tasks.setdefault(pair.live.task, []).append(pair)
    risk, whole = 1 - settings.gate_confidence, settings.gate_tolerance
    # The parts share the risk, or a store with many tasks would refuse every candidate.
    part, shared = whole + TRADE, risk / (len(tasks) + 2)
    groups = [
        *((f"task {task!r}", pairs, part, shared) for task, pairs in tasks.items()),
        ("earlier lessons", old, part, shared),
        ("this lesson", new, part, shared),
        ("all lessons", old + new, whole, risk),
    ]
    for name, pairs, tolerance, chance in groups:
        lost = _lost(pairs)
        if _is_clear_loss(len(lost), _gained(pairs), tolerance * len(pairs), chance):
            yield f"Worse on {_tally(name, pairs)}. {_commonest(lost)}"


def _turned_unknown(pairs: list[_Pair], settings: GateSettings) -> Iterator[str]:
    """A right guess is of no use to a robot if it is not published."""
    named = [(old.known, new.known) for old, new in pairs if old.label and old.right and new.right]
    lost, gained = named.count((True, False)), named.count((False, True))
    allowed = (settings.gate_tolerance + MORE_UNKNOWN) * len(named)
    if _is_clear_loss(lost, gained, allowed, (1 - settings.gate_confidence) / 10):
        yield f"{lost} of {len(named)} rightly named frames now read as unknown."


def _guesswork(lesson: list[Outcome], settings: GateSettings) -> Iterator[str]:
    """Find labels that do not match their frames, which pairing cannot: both versions fail them."""
    labels = {frame.label for frame in lesson} - {""}
    frames = [frame for frame in lesson if frame.label and frame.guess in labels]
    right, count = sum(frame.right for frame in frames), len(frames)
    risk = (1 - settings.gate_confidence) / 2
    if (
        _is_clear_loss(count - right, right, settings.gate_tolerance * count, risk)
        and _at_least(right, count, 1 / len(labels)) > risk
    ):
        yield (
            f"The lesson's {len(labels)} labels cannot be told apart: {right} of {count} frames "
            "are right, no better than guessing."
        )


def _is_clear_loss(lost: int, gained: int, allowed: float, risk: float) -> bool:
    return lost - gained > allowed and _at_least(lost, lost + gained, 0.5) <= risk


def _at_least(hits: int, trials: int, chance: float) -> float:
    """The upper tail of the binomial distribution, in logarithms so that nothing overflows."""
    counts = np.arange(1, trials + 1)
    steps = np.log((trials - counts + 1) / counts * chance / (1 - chance))
    return float(np.exp(trials * np.log1p(-chance) + np.r_[0, steps].cumsum())[hits:].sum())


def _lost(pairs: list[_Pair]) -> list[Outcome]:
    return [new for old, new in pairs if old.right and not new.right]


def _gained(pairs: list[_Pair]) -> int:
    return sum(new.right and not old.right for old, new in pairs)


def _tally(name: str, pairs: list[_Pair]) -> str:
    right, lost = sum(new.right for _, new in pairs), len(_lost(pairs))
    return f"{name}, {right} of {len(pairs)} frames are right ({_gained(pairs)} won, {lost} lost)"


def _commonest(lost: list[Outcome]) -> str:
    (label, guess), count = Counter((frame.label, frame.guess) for frame in lost).most_common(1)[0]
    shown = repr(label) if label else "the background"
    return f"Most often, {shown} is now taken for {guess!r} ({count} of {len(lost)})."
