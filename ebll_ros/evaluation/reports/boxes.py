"""How well a version finds objects in marked scenes: in all, by label, by size and by condition."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from statistics import mean
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from ebll_ros.evaluation.box_metrics import (
    FoundBox,
    average_precision,
    calibration_error,
    covered,
    pairing,
)
from ebll_ros.evaluation.conditions import estimate_condition, level_number
from ebll_ros.evaluation.reports.pictures import mistake_picture
from ebll_ros.images.frame import Region
from ebll_ros.sources.scenes import MarkedScene

_SIZES = {"small": 0.15, "medium": 0.4, "large": 2}
"""The share of the frame's width below which a box has each size."""
_OCCLUSIONS = {"1": 0.125, "2": 0.375, "3": 2}
_FACTORS = ("label", "size", "illumination", "occlusion", "clutter")
_MOST_MISTAKES, _PICTURES_OF_A_KIND = 1000, 24


class BoxScores(BaseModel):
    """Of `true_boxes`, `right` were found, among `found` boxes in all. None: there is no box.

    `ap50` is the mean over the labels of the average precision at an IoU of 0.5.
    """

    model_config = ConfigDict(frozen=True)

    precision: float | None
    recall: float | None
    f1: float | None
    ap50: float | None
    true_boxes: int
    found: int
    right: int


class BoxGroup(BoxScores):
    """The boxes at one level of one factor. The factors `label` and `size` come first."""

    factor: str
    level: str


class BoxMistake(BaseModel):
    """`picture` is a data URL. Only the first few of each kind have one."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["missed", "false"]
    scene: str
    label: str
    box: Region
    score: float | None
    picture: str = ""


class BoxReport(BoxScores):
    """Of the `strangers`, which are marked objects that were never taught, some got a name."""

    scenes: int
    false_per_frame: float
    calibration_error: float | None
    strangers: int
    strangers_named: int
    groups: tuple[BoxGroup, ...]
    mistakes: tuple[BoxMistake, ...]


class _Row(NamedTuple):
    """A true box, a found one, or the two as a pair. A missed box has no score."""

    levels: dict[str, str]
    is_true: bool
    score: float | None


def box_report(
    scenes: Iterable[MarkedScene],
    find: Callable[[MarkedScene], Sequence[FoundBox]],
    taught: Collection[str],
) -> BoxReport:
    """`find` gives the best box first. A box on an object that is not `taught` is false."""
    rows: list[_Row] = []
    mistakes: dict[str, list[BoxMistake]] = {"false": [], "missed": []}
    named: list[bool] = []
    count = 0
    for scene in scenes:
        count += 1
        found = find(scene)
        for row, box in _rows(scene, found, taught):
            rows.append(row)
            if not row.is_true or row.score is None:
                _add_mistake(mistakes, scene, row, box)
        strangers = (each.box for each in scene.boxes if each.label not in taught)
        named += [any(covered(each.box, box) > 0.5 for each in found) for box in strangers]
    scores = [(each.score, each.is_true) for each in rows if each.score is not None]
    return BoxReport(
        **_scores(rows).model_dump(),
        scenes=count,
        false_per_frame=round(sum(not each.is_true for each in rows) / count, 4),
        calibration_error=round(calibration_error(*zip(*scores, strict=True)), 4)
        if scores
        else None,
        strangers=len(named),
        strangers_named=sum(named),
        groups=tuple(_groups(rows)),
        mistakes=(*mistakes["false"], *mistakes["missed"]),
    )


def _rows(
    scene: MarkedScene, found: Sequence[FoundBox], taught: Collection[str]
) -> Iterator[tuple[_Row, Region]]:
    truth = [each for each in scene.boxes if each.label in taught and not each.difficult]
    difficult = [each for each in scene.boxes if each.difficult]
    pairs = pairing([each[:2] for each in found], [(each.label, each.box) for each in truth])
    scores = {index: each.score for index, each in zip(pairs, found, strict=True)}
    for index, true in enumerate(truth):
        given = {factor: level_number(factor, level) for factor, level in true.condition.items()}
        levels = _levels(scene, true.label, true.box, given)
        yield _Row(levels, True, scores.get(index)), true.box
    for pair, each in zip(pairs, found, strict=True):
        # As in COCO, a box may lie anywhere within a crowd.
        is_excused = any(
            x.label == each.label and covered(each.box, x.box) >= 0.5 for x in difficult
        )
        if pair is None and not is_excused:
            yield _Row(_levels(scene, each.label, each.box, {}), False, each.score), each.box


def _levels(scene: MarkedScene, label: str, box: Region, given: dict[str, str]) -> dict[str, str]:
    """An object is taken to be hidden by the marked ones that stand lower in the picture."""
    nearer = (x.box for x in scene.boxes if x.box.y + x.box.height > box.y + box.height)
    hidden = min(1, sum(covered(box, each) for each in nearer))
    estimated = {
        x.factor: x.level for x in estimate_condition(scene.pixels, box) if x.factor in _FACTORS
    }
    estimated["occlusion"] = next(level for level, most in _OCCLUSIONS.items() if hidden < most)
    share = box.width / scene.pixels.shape[1]
    size = next(name for name, most in _SIZES.items() if share < most)
    return estimated | given | {"label": label, "size": size}


def _add_mistake(
    mistakes: dict[str, list[BoxMistake]], scene: MarkedScene, row: _Row, box: Region
) -> None:
    kind: Literal["missed", "false"] = "missed" if row.is_true else "false"
    own = mistakes[kind]
    if len(own) < _MOST_MISTAKES:
        picture = mistake_picture(scene.pixels, box) if len(own) < _PICTURES_OF_A_KIND else ""
        score = None if row.score is None else round(row.score, 4)
        label = row.levels["label"]
        own.append(
            BoxMistake(
                kind=kind, scene=scene.name, label=label, box=box, score=score, picture=picture
            )
        )


def _groups(rows: Sequence[_Row]) -> Iterator[BoxGroup]:
    others = sorted({factor for row in rows for factor in row.levels}.difference(_FACTORS))
    for factor in (*_FACTORS, *others):
        members = _by(factor, rows)
        for level in (x for x in _SIZES if x in members) if factor == "size" else sorted(members):
            yield BoxGroup(factor=factor, level=level, **_scores(members[level]).model_dump())


def _by(factor: str, rows: Sequence[_Row]) -> dict[str, list[_Row]]:
    members = defaultdict(list)
    for row in rows:
        if factor in row.levels:
            members[row.levels[factor]].append(row)
    return members


def _scores(rows: Sequence[_Row]) -> BoxScores:
    true_boxes = sum(each.is_true for each in rows)
    found = sum(each.score is not None for each in rows)
    right = sum(each.is_true and each.score is not None for each in rows)
    precisions = []
    for own in _by("label", rows).values():
        scored = [(each.score, each.is_true) for each in own if each.score is not None]
        if wanted := sum(each.is_true for each in own):
            precisions.append(
                average_precision([x for x, _ in scored], [x for _, x in scored], wanted)
            )
    return BoxScores(
        precision=_share(right, found),
        recall=_share(right, true_boxes),
        f1=_share(2 * right, found + true_boxes),
        ap50=round(mean(precisions), 4) if precisions else None,
        true_boxes=true_boxes,
        found=found,
        right=right,
    )


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 4) if whole else None
