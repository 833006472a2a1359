"""Decides whether a candidate may replace the live version, from their answers on the holdout.

Only frames that one version gets right and the other gets wrong say which is better, so the gate
runs a sign test on those (McNemar 1947). One object has too few frames for that test, so the
total loss of an object has a rule of its own. docs/reports.md lists the rules with examples.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ebll_ros.evaluation.outcomes import Outcome
from ebll_ros.images.frame import ELSEWHERE
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.statistics import Floats
from ebll_ros.settings.gate import GateSettings
from ebll_ros.store.model_state import ModelState

_PART_TOLERANCE = 0.05
"""What one part of the holdout may lose beyond `gate_tolerance`, if the whole holds up."""
_UNKNOWN_TOLERANCE = 0.2
"""The share of the rightly named frames that may turn unknown, beyond `gate_tolerance`."""
_FRAMES_FOR_TOTAL_LOSS = 3
"""One or two frames also flip by chance, so losing all of so few is not called a total loss."""
_FRAMES_FOR_RESEMBLANCE = 15

Kind = Literal["quick", "trained", "merge", "reject"]

_PASTED = "objects pasted elsewhere"

ADVICE = {
    "quick": "Check that the lesson shows the objects that it names, then teach it again.",
    "trained": "Teach it again with more varied frames, fewer epochs or a lower learning rate.",
    "merge": "Promote this version to accept the loss, or teach the other store's objects here.",
    "reject": "Check that the rejected thing is not one of the taught objects.",
}
_LOOKALIKE_ADVICE = (
    "If the two are one object, rename the old label. If they differ, show how, or promote this "
    "version to accept the loss."
)


class Verdict(NamedTuple):
    """`blamed` are the labels that have taken the frames of another."""

    accepted: bool
    reason: str
    blamed: tuple[str, ...] = ()


class _Pair(NamedTuple):
    """The two versions' answers to one frame."""

    live: Outcome
    candidate: Outcome


def judge(
    live: Sequence[Outcome],
    candidate: Sequence[Outcome],
    fresh: Sequence[bool],
    kind: Kind,
    settings: GateSettings,
    correlation: float = 1.0,
    adds_head: bool = False,
    added: Collection[str] = (),
) -> Verdict:
    """Compare two versions frame by frame. `fresh` marks the holdout frames of the new lesson.

    `correlation` is the `resemblance` of their networks. `adds_head` says that the lesson's
    labels can only now be answered, because tasks' own heads answer and not the readout.
    `added` are new labels that may have no frames of their own, as in a merge.
    """
    old: list[_Pair] = []
    new: list[_Pair] = []
    pasted: list[_Pair] = []
    for before, after, is_fresh in zip(live, candidate, fresh, strict=True):
        if ELSEWHERE in after.condition:
            pasted.append(_Pair(before, after))
        elif not after.simulated:
            (new if is_fresh else old).append(_Pair(before, after))
    if not old and not new:
        return Verdict(True, "Accepted unchecked: there are no holdout frames to compare on.")

    # A new label that looks like an old one may take some of its frames, but not all of them.
    new_labels = _new_labels(old, new) if kind == "quick" or adds_head else set()
    new_labels.update(added)
    compared = [pair for pair in old if pair.candidate.guess not in new_labels]
    if settings.gate_tolerance < 1:
        moved = [pair for pair in pasted if pair.candidate.guess not in new_labels]
        problems = [*_significant_losses(compared, new, moved, settings)]
        problems += _turned_unknown(old + new, settings)
        if kind == "reject" or any(not pair.live.label for pair in new):
            problems += _mostly_unknown(old)
        if kind == "quick":
            problems += _no_better_than_guessing([pair.candidate for pair in new], settings)
        if correlation < settings.gate_resemblance:
            problems.append(
                f"Training has overwritten the network: its features correlate {correlation:.2f} "
                f"with the live ones, and gate_resemblance asks for {settings.gate_resemblance:g}."
            )
        if total_loss := next(_total_losses(old + new), None):
            problem, guess = total_loss
            advice = _LOOKALIKE_ADVICE if guess in new_labels else ADVICE[kind]
            return Verdict(False, f"{problem} {advice}", (guess,) if guess else ())
        if problems:
            return Verdict(False, f"{problems[0]} {ADVICE[kind]}")

    parts = {"earlier lessons": old, "this lesson": new, _PASTED: pasted}
    counts = "; on ".join(_counts(name, pairs) for name, pairs in parts.items() if pairs)
    taken = [frame for frame in _newly_wrong(old) if frame.guess in new_labels]
    remark = f" A new label looks like an old one. {_commonest(taken)}" if taken else ""
    return Verdict(True, f"No clear harm. On {counts}.{remark}")


def resemblance(live: Floats, candidate: Floats, model: ModelState) -> float:
    """The correlation of two networks' features of the same frames, in `model`'s last stage.

    The readout also reads early stages, so right answers can hide that the last one is ruined.
    """
    if len(live) < _FRAMES_FOR_RESEMBLANCE:
        return 1.0
    last = model.readout(PICTURE).last_stage_width
    before, after = (each[:, -last:] - each[:, -last:].mean(0) for each in (live, candidate))
    if np.array_equal(before, after):
        return 1.0
    lengths = np.linalg.norm(before) * np.linalg.norm(after)
    return max(0.0, float(np.vdot(before, after) / (lengths + 1e-12)))


def _new_labels(old: list[_Pair], new: list[_Pair]) -> set[str]:
    """The lesson's labels that have no earlier frames, and that the live version never guesses."""
    known = {pair.live.label for pair in old} | {pair.live.guess for pair in old + new}
    return {pair.live.label for pair in new} - known - {""}


def _total_losses(pairs: list[_Pair]) -> Iterator[tuple[str, str]]:
    """Each label or task that was mostly right and now never is, and what it is now taken for."""
    groups = {
        **_grouped(pairs, lambda frame: _label_name(frame.label)),
        **_grouped(pairs, lambda frame: f"anything of task {frame.task!r}"),
    }
    for name, group in groups.items():
        if any(_is_published_right(after) for _, after in group):
            continue
        for is_good in (lambda frame: frame.right, _is_published_right):
            lost = [after for before, after in group if is_good(before)]
            was_good = len(lost) >= _FRAMES_FOR_TOTAL_LOSS and 2 * len(lost) > len(group)
            if was_good and not any(is_good(after) for _, after in group):
                wrong = [frame for frame in lost if not frame.right]
                cause = _commonest(wrong) if wrong else "They now read as unknown."
                yield (
                    f"It no longer recognises {name}: {len(lost)} of its {len(group)} holdout "
                    f"frames were right, and now none is. {cause}",
                    wrong[0].guess if wrong else "",
                )


def _is_published_right(frame: Outcome) -> bool:
    """Whether the classification topic would be right. It leaves out a guess that is unknown."""
    return frame.right and (frame.known or not frame.label)


def _significant_losses(
    old: list[_Pair], new: list[_Pair], pasted: list[_Pair], settings: GateSettings
) -> Iterator[str]:
    tasks = _grouped(old, lambda frame: f"task {frame.task!r}")
    risk = 1 - settings.gate_confidence
    tolerance = settings.gate_tolerance
    parts = {**tasks, "earlier lessons": old, "this lesson": new}
    if pasted:
        parts[_PASTED] = pasted
    # A Bonferroni correction, or a store with many tasks would refuse every candidate.
    part_risk = risk / len(parts)
    tests = [(name, pairs, tolerance + _PART_TOLERANCE, part_risk) for name, pairs in parts.items()]
    tests.append(("all lessons", old + new, tolerance, risk))
    for name, pairs, allowed, level in tests:
        lost = _newly_wrong(pairs)
        if _is_clear_loss(len(lost), _newly_right(pairs), allowed * len(pairs), level):
            yield f"Worse on {_counts(name, pairs)}. {_commonest(lost)}"


def _turned_unknown(pairs: list[_Pair], settings: GateSettings) -> Iterator[str]:
    """A right guess is of no use to a robot if it is not published."""
    named = [(old.known, new.known) for old, new in pairs if old.label and old.right and new.right]
    lost = named.count((True, False))
    gained = named.count((False, True))
    allowed = (settings.gate_tolerance + _UNKNOWN_TOLERANCE) * len(named)
    if _is_clear_loss(lost, gained, allowed, (1 - settings.gate_confidence) / 10):
        yield f"{lost} of {len(named)} rightly named frames now read as unknown."


def _mostly_unknown(old: list[_Pair]) -> Iterator[str]:
    """For a change that says what is not an object. If one was in view, it fades."""
    for label, group in _grouped(old, lambda frame: frame.label).items():
        before = sum(_is_published_right(pair.live) for pair in group)
        after = sum(_is_published_right(pair.candidate) for pair in group)
        if label and before - after >= max(_FRAMES_FOR_TOTAL_LOSS, before / 2):
            yield (
                f"{label!r} was named in {before} of its {len(group)} holdout frames, and now in "
                f"{after}. It may have been in view."
            )


def _no_better_than_guessing(lesson: list[Outcome], settings: GateSettings) -> Iterator[str]:
    """Finds labels that do not match their frames. Comparing cannot: both versions fail those."""
    labels = {frame.label for frame in lesson} - {""}
    frames = [frame for frame in lesson if frame.label and frame.guess in labels]
    right = sum(frame.right for frame in frames)
    count = len(frames)
    risk = (1 - settings.gate_confidence) / 2
    if (
        _is_clear_loss(count - right, right, settings.gate_tolerance * count, risk)
        and _binomial_tail(right, count, 1 / len(labels)) > risk
    ):
        yield (
            f"The lesson's {len(labels)} labels cannot be told apart: {right} of {count} frames "
            "are right, no better than guessing."
        )


def _is_clear_loss(lost: int, gained: int, allowed: float, risk: float) -> bool:
    return lost - gained > allowed and _binomial_tail(lost, lost + gained, 0.5) <= risk


def _binomial_tail(hits: int, trials: int, chance: float) -> float:
    """The probability of at least `hits`, computed in logarithms so that nothing overflows."""
    counts = np.arange(1, trials + 1)
    steps = np.log((trials - counts + 1) / counts * chance / (1 - chance))
    return float(np.exp(trials * np.log1p(-chance) + np.r_[0, steps].cumsum())[hits:].sum())


def _grouped(pairs: list[_Pair], name: Callable[[Outcome], str]) -> dict[str, list[_Pair]]:
    groups = defaultdict(list)
    for pair in pairs:
        groups[name(pair.live)].append(pair)
    return groups


def _newly_wrong(pairs: list[_Pair]) -> list[Outcome]:
    return [new for old, new in pairs if old.right and not new.right]


def _newly_right(pairs: list[_Pair]) -> int:
    return sum(new.right and not old.right for old, new in pairs)


def _counts(name: str, pairs: list[_Pair]) -> str:
    changes = [
        (_newly_right(pairs), "wrong", "right"),
        (len(_newly_wrong(pairs)), "right", "wrong"),
    ]
    flips = ", ".join(_flips(count, before, after) for count, before, after in changes if count)
    right = sum(new.right for _, new in pairs)
    return f"{name}, {right} of {len(pairs)} frames are right ({flips or 'as before'})"


def _flips(count: int, before: str, after: str) -> str:
    if count == 1:
        return f"1 that was {before} is now {after}"
    return f"{count} that were {before} are now {after}"


def _commonest(wrong: list[Outcome]) -> str:
    (label, guess), count = Counter((each.label, each.guess) for each in wrong).most_common(1)[0]
    if guess == label:
        return f"Most often, {label!r} now reads as unknown ({count} of {len(wrong)})."
    return f"Most often, {_label_name(label)} is now taken for {guess!r} ({count} of {len(wrong)})."


def _label_name(label: str) -> str:
    return repr(label) if label else "the background"
