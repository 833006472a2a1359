"""Chooses frames from all through a long video or bag, before any is decoded."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import pairwise

from ebll_ros.images.frame import Annotation
from ebll_ros.limits import MAX_FRAMES_PER_TASK
from ebll_ros.sources.bags.reader import Bag, ImageRecord


def is_chosen(index: int, total: int, most: int) -> bool:
    """Whether it is one of `most` at even steps among `total`. With `most` 0, every one is."""
    return not 0 < most < total or index * most % total < most


def thinned(bag: Bag, most: int) -> Iterator[ImageRecord]:
    return (each for index, each in enumerate(bag.images()) if is_chosen(index, bag.total, most))


def thinned_by_label(bag: Bag, most: int) -> Iterator[ImageRecord]:
    """About `most` images for each label, task and condition that the bag's messages give.

    So a label that is shown briefly loses nothing to one that is shown for an hour.
    """
    first, last = bag.span_ns
    expected: defaultdict[Hashable, float] = defaultdict(float)
    times = pairwise([*(each.time_ns for each in bag.labels), last])
    for label, (start, end) in zip(bag.labels, times, strict=True):
        if label.annotation.role == "teach":
            expected[_group(label.annotation)] += bag.total * (end - start) / max(last - first, 1)
    # The counts are estimates, so half of the limit is left free.
    most = max(min(most, MAX_FRAMES_PER_TASK // (2 * len(expected) or 1)), 1)
    seen: Counter[Hashable] = Counter()
    for image in bag.images():
        group = _group(image.annotation or Annotation())
        if is_chosen(seen[group], round(expected[group]), most):
            yield image
        seen[group] += 1


def _group(annotation: Annotation) -> Hashable:
    return annotation.role, annotation.label, annotation.task, annotation.condition
