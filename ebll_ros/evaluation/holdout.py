"""Chooses the holdout: the frames that are kept for scoring, and never trained on."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from ebll_ros.images.frame import ELSEWHERE, Condition
from ebll_ros.store.manifest import Sample

_HOLD_OUT_ONE_IN = 5
_AGE_OF_PASTED = 2.5
"""A group's newest pasted sample ranks after the three newest of a real group."""


def given(condition: Condition) -> frozenset[tuple[str, str]]:
    """Return the (factor, level) pairs that a person or data set stated, without estimated ones."""
    return frozenset((each.factor, each.level) for each in condition if each.source == "given")


def holdout_indices(groups: Sequence[Hashable], limit: int) -> set[int]:
    """Return the indices to hold out: the last fifth of each group, at most `limit` per group.

    `groups` holds each frame's group, in capture order. Consecutive frames are nearly identical, so
    a random choice would put near-duplicates of the training frames into the holdout.
    """
    held_out: set[int] = set()
    for rows in _indices_by_group(groups):
        count = min(limit, len(rows) // _HOLD_OUT_ONE_IN)
        held_out.update(rows[len(rows) - count :])
    return held_out


def trim_holdout(samples: Sequence[Sample], limit: int) -> tuple[Sample, ...]:
    """Return at most `limit` samples, in their original order.

    Samples are grouped by task, label and given condition. When there are too many, the oldest
    samples of the largest groups are dropped first. Those that were pasted elsewhere are dropped
    sooner than real ones, and never leave a group with fewer than three of those.
    """
    is_pasted = [ELSEWHERE in each.condition for each in samples]
    members = _indices_by_group(
        (each.task, each.label, given(each.condition), pasted)
        for each, pasted in zip(samples, is_pasted, strict=True)
    )
    ages = {}
    for rows in members:
        for age, index in enumerate(reversed(rows)):
            ages[index] = age + (_AGE_OF_PASTED if is_pasted[index] else 0)
    # Among those of one age in their groups, the later sample stays.
    newest_first = sorted(ages, key=lambda index: (ages[index], -index))
    return tuple(samples[index] for index in sorted(newest_first[:limit]))


def _indices_by_group(groups: Iterable[Hashable]) -> list[list[int]]:
    members = defaultdict(list)
    for index, group in enumerate(groups):
        members[group].append(index)
    return list(members.values())
