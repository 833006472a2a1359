"""The gate's rules for boxes: a candidate may neither lose objects nor put names on other things.

Kept scenes have true boxes. A lesson's own frames and the holdout have none, so there the rules
ask only what must hold whatever else is in view. docs/reports.md lists them.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ebll_ros.evaluation.box_metrics import FoundBox, covered, overlap, pairing
from ebll_ros.images.frame import Region
from ebll_ros.readout.statistics import Floats
from ebll_ros.sources.scenes import TrueBox

SURE = 0.85
"""The familiarity from which a box does not come and go by chance."""
_CERTAIN = 0.98
"""Hardly any false box has this familiarity."""
_SAME_PLACE = 0.3
_IN_REGION = 0.7
_SAME_KIND = 0.4
"""The cosine of two appearances from which they may be two units of one product."""
_NO_LIKENESS = 0.15
"""To a label's mean. Even an object's back has more."""
_FEWEST_ERRORS, _FEWEST_FALSE = 2, 3
_FALSE_IN_A_SCENE = 0.25


class Harm(NamedTuple):
    """`blamed` are the labels whose lesson has done it, where that is known."""

    problem: str
    blamed: tuple[str, ...] = ()
    advice: str = ""


class Compared(NamedTuple):
    """The boxes that the live version and the candidate find in one picture, the best first.

    `later` are the labels that were taught after it was taken, and so may stand in it unmarked.
    """

    before: Sequence[FoundBox]
    after: Sequence[FoundBox]
    truth: Sequence[TrueBox] = ()
    later: Collection[str] = ()


class _Errors(NamedTuple):
    """One version's boxes in the kept scenes. `found` is by scene and true box."""

    found: dict[tuple[int, int], FoundBox]
    false: list[FoundBox]


def in_kept_scenes(scenes: Sequence[Compared], tolerance: float) -> tuple[Harm | None, str]:
    """Any harm, and the counts in words."""
    before = _errors(scenes, [each.before for each in scenes])
    after = _errors(scenes, [each.after for each in scenes])
    counts = (
        f"In the {len(scenes)} kept {'scenes' if len(scenes) > 1 else 'scene'}, it finds "
        f"{len(after.found)} of the marked objects (before: {len(before.found)}) and gives "
        f"{len(after.false)} false {'box' if len(after.false) == 1 else 'boxes'} "
        f"(before: {len(before.false)})."
    )
    harm = next(_harms(scenes, before, after, tolerance), None)
    return harm and harm._replace(problem=f"{harm.problem} {counts}"), counts


def _errors(scenes: Sequence[Compared], boxes: Sequence[Sequence[FoundBox]]) -> _Errors:
    errors = _Errors({}, [])
    for number, (scene, found) in enumerate(zip(scenes, boxes, strict=True)):
        truth = [(each.label, each.box) for each in scene.truth]
        for each, index in zip(found, pairing([x[:2] for x in found], truth), strict=True):
            under = {label for label, box in truth if overlap(each.box, box) > _SAME_PLACE}
            may_be_unmarked = each.label in scene.later and each.familiarity >= SURE and not under
            if index is not None:
                errors.found[number, index] = each
            elif each.label not in under and not may_be_unmarked:
                errors.false.append(each)
    return errors


def _harms(
    scenes: Sequence[Compared], before: _Errors, after: _Errors, tolerance: float
) -> Iterator[Harm]:
    lost = {
        key: each
        for key, each in before.found.items()
        if key not in after.found and not _has_box(scenes[key[0]].after, each)
    }
    still_found = {each.label for each in after.found.values()}
    for (number, _), each in lost.items():
        if each.familiarity >= SURE and each.label not in still_found:
            takers = (
                x.label for x in scenes[number].after if overlap(x.box, each.box) > _SAME_PLACE
            )
            yield Harm(f"It no longer finds {each.label!r}.", tuple(takers))
    added = Counter(x.label for x in after.false) - Counter(x.label for x in before.false)
    worst = tuple(label for label, _ in added.most_common(1))
    if _has_doubled(len(before.false), len(after.false), len(scenes)):
        yield Harm(f"Its false boxes have more than doubled, most of all for {worst[0]!r}.", worst)
    gained = len(after.found.keys() - before.found.keys())
    new_errors = len(lost) - gained + len(after.false) - len(before.false)
    if new_errors >= max(_FEWEST_ERRORS, tolerance * sum(len(each.truth) for each in scenes)):
        yield Harm(f"It makes {new_errors} more mistakes with boxes.", worst)


def in_background_frame(before: Sequence[FoundBox]) -> Harm | None:
    """A taught object that is learned as scenery fades, if not at once then lesson by lesson."""
    shown = next((each.label for each in before if each.familiarity >= _CERTAIN), None)
    if shown is None:
        return None
    advice = "Take it away, and teach the background again. If it is something else, reject it."
    return Harm(f"{shown!r} is in view in this background lesson.", advice=advice)


def in_lesson_frame(
    frame: Compared, label: str, region: Region | None, so_far: Floats | None = None
) -> Harm | None:
    """The frame is one that teaches `label`. If that is known, `so_far` is its appearance."""
    own = [each for each in frame.after if each.label == label]
    # The lesson's object may rightly lose a look-alike's name.
    shown = region or max((x.box for x in own), key=lambda x: x.width * x.height, default=None)
    for each in frame.before:
        is_other = each.label != label and shown and covered(each.box, shown) < _IN_REGION
        if is_other and each.familiarity >= SURE and not _has_box(frame.after, each):
            return Harm(f"{each.label!r}, which stands beside {label!r}, loses its box.", (label,))

    seen = [each for each in frame.before if each.label == label]
    for each in own:
        is_new = not any(_is_same_box(each, x) for x in seen)
        if not is_new or (region and covered(each.box, region) >= _IN_REGION):
            continue
        likeness = _cosine(so_far, each)
        likelier = (x for x in (*seen, *own) if x is not each and _cosine(so_far, x) >= likeness)
        is_odd = any(_cosine(x.appearance, each) < _SAME_KIND for x in likelier)
        is_clear = so_far is not None or each.familiarity >= SURE
        if (is_odd and is_clear) or likeness < _NO_LIKENESS:
            problem = (
                f"Something that looks quite different gets the name {label!r} in this lesson."
            )
            advice = "Teach it again with a region around the object, or with nothing else near it."
            return Harm(problem, (label,), advice)
    return None


def in_earlier_frames(frames: Sequence[tuple[str, Compared]]) -> Harm | None:
    """Each frame comes with the label that it taught. It may show each other object once."""

    def false(label: str, found: Sequence[FoundBox]) -> Counter[str]:
        counts = Counter(each.label for each in found if each.label != label)
        return counts - Counter(set(counts))

    before = sum((false(label, frame.before) for label, frame in frames), Counter[str]())
    after = sum((false(label, frame.after) for label, frame in frames), Counter[str]())
    if not _has_doubled(before.total(), after.total(), len(frames)):
        return None
    ((worst, _),) = (after - before).most_common(1)
    problem = (
        f"In {len(frames)} frames of earlier lessons, its false boxes grow from {before.total()} "
        f"to {after.total()}, most of all for {worst!r}."
    )
    return Harm(problem, (worst,))


def _has_doubled(before: int, after: int, pictures: int) -> bool:
    return after > 2 * before and after - before >= max(_FEWEST_FALSE, _FALSE_IN_A_SCENE * pictures)


def _has_box(found: Sequence[FoundBox], wanted: FoundBox) -> bool:
    return any(x.label == wanted.label and overlap(x.box, wanted.box) > _SAME_PLACE for x in found)


def _is_same_box(first: FoundBox, second: FoundBox) -> bool:
    """Neither is a mere part of the other."""
    return min(covered(first.box, second.box), covered(second.box, first.box)) > _SAME_PLACE


def _cosine(appearance: Floats | None, found: FoundBox) -> float:
    if appearance is None or found.appearance is None:
        return 1.0
    return float(appearance @ found.appearance)
