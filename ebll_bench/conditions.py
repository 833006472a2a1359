"""How often the conditions that are estimated from a photo match the data set's own.

A condition is a factor, such as illumination, at a level from 1 to 3.
"""

from collections import Counter
from collections.abc import Sequence

from pydantic import BaseModel

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.conditions import estimate_condition
from ebll_ros.progress import Progress
from ebll_ros.sources.folders.photos import Photo, read_photo


class LevelAgreement(BaseModel):
    """The share of one factor's frames that agree. `levels[given][estimated]` counts frames."""

    frames: int
    agreement: float
    levels: dict[str, dict[str, int]]


def measure_agreement(photos: Sequence[Photo], progress: Progress) -> dict[str, LevelAgreement]:
    """The agreement for each factor, over the photos whose level of it the data set gives."""
    graded = [photo for photo in photos if photo.annotation.condition]
    pairs: dict[str, Counter[tuple[str, str]]] = {}
    for done, (path, annotation) in enumerate(graded, start=1):
        given = {each.factor: each.level for each in annotation.condition}
        for factor, level, _ in estimate_condition(read_photo(path), annotation.region):
            if factor in given:
                pairs.setdefault(factor, Counter())[given[factor], level] += 1
        progress("estimating", done, len(graded))
    if not pairs:
        raise EbllError(
            "The data set gives no photo a level of illumination, pixel size or clutter. "
            "Use a data set in an OpenLORIS layout."
        )
    return {factor: _agreement(counts) for factor, counts in pairs.items()}


def _agreement(counts: Counter[tuple[str, str]]) -> LevelAgreement:
    levels: dict[str, dict[str, int]] = {}
    for (given, estimated), count in sorted(counts.items()):
        levels.setdefault(given, {})[estimated] = count
    agreed = sum(counts[level, level] for level in levels)
    return LevelAgreement(frames=counts.total(), agreement=agreed / counts.total(), levels=levels)
