"""What each lesson added to each label, kept beside the sums so that it can be taken out again.

A label's count and mean are exactly those of its remaining lessons afterwards. The shared scatter
loses what lay between the lessons' means, and a lesson's main directions. A scatter for each lesson
would take megabytes, so the rest of it is scaled down.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.statistics import ClassStatistics, Floats, lower_triangle

MOST_CONTRIBUTIONS = 500
_MOST_WITH_DIRECTIONS, _DIRECTIONS = 32, 8
_SUBTRACTED = 0.999
"""A little is left, so that rounding cannot make a variance negative."""
_ROUNDING = 1e-3
_NO_LABEL = -1

Key = tuple[str, int]
"""A lesson's ID, and one of its labels."""


class Contribution(NamedTuple):
    """To one readout. `moments` are the lesson's own `CellMoments`, if it was trained on."""

    lesson: str
    label: int
    frames: float
    mean: Floats
    directions: Floats
    """Rows F, such that F^T F is the main part of the lesson's own scatter. There may be none."""
    moments: Arrays

    @property
    def key(self) -> Key:
        return self.lesson, self.label


Contributions = tuple[Contribution, ...]
"""Oldest first. What they leave of a label is its remainder: lessons that are not kept apart."""


def contributions_of(
    lesson: str, statistics: ClassStatistics, moments: Mapping[int, Arrays]
) -> Contributions:
    """`statistics` are the lesson's own. The scatter of several labels cannot be told apart."""
    is_alone = len(statistics.labels) == 1
    directions = _main_directions(statistics) if is_alone else statistics.means[:0]
    rows = zip(
        statistics.labels.tolist(), statistics.counts.tolist(), statistics.means, strict=True
    )
    return tuple(
        Contribution(lesson, label, frames, mean, directions, moments.get(label, {}))
        for label, frames, mean in rows
    )


def _main_directions(statistics: ClassStatistics) -> Floats:
    """A Nyström approximation, which never exceeds the scatter in any direction."""
    scatter = statistics.scatter
    start = np.random.default_rng(0).standard_normal((len(scatter), _DIRECTIONS), np.float32)
    basis = np.linalg.qr(scatter @ np.linalg.qr(scatter @ start)[0])[0]
    sketch = basis.T @ scatter
    variances, rotation = np.linalg.eigh(sketch @ basis)
    kept = variances > _ROUNDING * variances.max(initial=0)
    directions: Floats = (rotation[:, kept] / np.sqrt(variances[kept])).T @ sketch
    return directions


def transformed(
    statistics: ClassStatistics,
    contributions: Contributions,
    transform: Callable[[ClassStatistics], ClassStatistics],
) -> tuple[ClassStatistics, Contributions]:
    """Both, with other features. `transform` is affine, and may shift each label's mean besides."""
    if not contributions:
        return transform(statistics), ()
    # Offsets from the labels' means go along as rows with no label, after one that is zero.
    blocks = [np.vstack([x.mean - statistics.mean(x.label), x.directions]) for x in contributions]
    offsets = np.vstack([np.zeros((1, statistics.dimension), np.float32), *blocks])
    padded = transform(
        replace(
            statistics,
            labels=np.r_[statistics.labels, np.full(len(offsets), _NO_LABEL)],
            counts=np.pad(statistics.counts, (0, len(offsets))),
            means=np.vstack([statistics.means, offsets]),
        )
    )
    means, zero, moved = np.split(padded.means, np.cumsum([len(statistics.labels), 1]))
    after = replace(padded, labels=statistics.labels, counts=statistics.counts, means=means)
    blocks = np.split(moved - zero, np.cumsum([len(each) for each in blocks])[:-1])
    return after, tuple(
        each._replace(mean=after.mean(each.label) + block[0], directions=block[1:])
        for each, block in zip(contributions, blocks, strict=True)
    )


def subtracted(
    statistics: ClassStatistics,
    contributions: Contributions,
    removed: Collection[Key],
    remainders: Collection[int],
) -> ClassStatistics:
    """Without the `removed` contributions, and without the `remainders` of these labels."""
    by_label = defaultdict(list)
    for each in contributions:
        by_label[each.label].append(each)
    counts, means = statistics.counts.copy(), statistics.means.copy()
    before, after = [means[:0]], [means[:0]]
    for row, label in enumerate(statistics.labels.tolist()):
        known = by_label[label]
        remainder = _remainder(label, float(counts[row]), means[row], known)
        kept = [each for each in known if each.key not in removed]
        kept += [] if label in remainders else remainder
        before += _factors([*known, *remainder])
        after += _factors(kept)
        if len(kept) < len(known) + len(remainder):
            counts[row], means[row] = _pooled(kept) if kept else (0, 0)
    if np.array_equal(counts, statistics.counts):
        return statistics
    share = counts.sum() / statistics.counts.sum()
    old, new = np.vstack(before), np.vstack(after)
    triangle = share * (statistics.triangle - _SUBTRACTED * lower_triangle(old.T @ old))
    triangle += lower_triangle(new.T @ new)
    factor = None if statistics.factor is None or len(old) else statistics.factor * np.sqrt(share)
    rows = counts > 0
    return ClassStatistics(statistics.labels[rows], counts[rows], means[rows], triangle, factor)


def _remainder(
    label: int, frames: float, mean: Floats, known: Sequence[Contribution]
) -> list[Contribution]:
    rest = frames - sum(each.frames for each in known)
    if rest <= _ROUNDING * frames:
        return []
    pull = sum(each.frames / rest * (each.mean - mean) for each in known)
    return [Contribution("", label, rest, mean - pull, mean[None][:0], {})]


def _pooled(group: Sequence[Contribution]) -> tuple[float, Floats]:
    frames = np.array([each.frames for each in group], np.float32)
    return float(frames.sum()), frames / frames.sum() @ np.stack([each.mean for each in group])


def _factors(group: Sequence[Contribution]) -> list[Floats]:
    """Of the part of the scatter that is known, from the contributions to one label."""
    factors = [each.directions for each in group]
    if len(group) > 1:
        mean = _pooled(group)[1]
        factors += [np.float32(each.frames**0.5) * (each.mean - mean)[None] for each in group]
    return factors


def worth_keeping(contributions: Contributions) -> set[Key]:
    """The newest. That of a label's only lesson goes first, since it equals the label's sum."""
    lessons = Counter(each.label for each in contributions)
    ranked = sorted(contributions, key=lambda each: lessons[each.label] > 1)
    return {each.key for each in ranked[-MOST_CONTRIBUTIONS:]}


def contributions_to_arrays(contributions: Contributions, prefix: str) -> Arrays:
    """Only the newest keep their directions."""
    arrays: dict[str, Floats] = {}
    for age, each in enumerate(reversed(contributions)):
        name = f"{prefix}/{age}/{each.lesson}/{each.label}"
        directions = each.directions if age < _MOST_WITH_DIRECTIONS else each.directions[:0]
        own = {"count": np.array([each.frames]), "rows": np.vstack([each.mean, directions])}
        arrays |= {f"{name}/{field}": x for field, x in {**each.moments, **own}.items()}
    return arrays


def contributions_from_arrays(arrays: Arrays, prefix: str) -> Contributions:
    groups: defaultdict[tuple[int, str, int], dict[str, Floats]] = defaultdict(dict)
    for name, array in arrays.items():
        own_prefix, age, lesson, label, field = name.split("/")
        if own_prefix == prefix:
            groups[int(age), lesson, int(label)][field] = array
    found = []
    for (_, lesson_id, label_id), fields in sorted(groups.items(), reverse=True):
        frames, rows = fields.pop("count").item(), fields.pop("rows")
        found.append(Contribution(lesson_id, label_id, frames, rows[0], rows[1:], fields))
    return tuple(found)
