"""Records a data set of photos as a bag, so that it can be replayed like any other."""

from collections.abc import Collection
from pathlib import Path

from ebll_bench.replay.scores import NEVER_TAUGHT
from ebll_ros.errors import EbllError
from ebll_ros.images.errors import describe_skipped
from ebll_ros.images.frame import Annotation
from ebll_ros.progress import Progress
from ebll_ros.sources.bags.options import Recording
from ebll_ros.sources.bags.writer import write_bag
from ebll_ros.sources.folders.curriculum import plan_curriculum, with_tasks
from ebll_ros.sources.folders.datasets import read_dataset
from ebll_ros.sources.folders.photos import Listing, Photo, list_photos


def record_photos(
    folder: Path,
    bag: Path,
    tasks: int | None,
    matrix: bool,
    untaught: Path | None,
    progress: Progress,
) -> list[str]:
    """Write the bag, with the `untaught` at its end. Returns warnings about skipped files."""
    dataset = with_tasks(read_dataset(folder), tasks, None)
    stages = plan_curriculum(dataset, matrix)
    skipped = dataset.skipped
    if untaught:
        listing = _never_taught(untaught, {photo.annotation.label for photo in dataset.train})
        stages[-1] = stages[-1]._replace(test=[*stages[-1].test, *listing.photos])
        skipped += listing.skipped
    return describe_skipped(skipped + write_bag(stages, bag, Recording(), progress).skipped)


def _never_taught(folder: Path, taught: Collection[str]) -> Listing:
    photos, skipped = list_photos(folder)
    if not photos:
        raise EbllError(f"{folder} holds no photos of objects that were never taught.")
    both = sorted({each.label for _, each in photos if each.label and each.label in taught})
    if both:
        raise EbllError(
            f"{folder} must hold only objects that are never taught, but the data set teaches "
            f"{', '.join(map(repr, both[:10]))}."
        )
    annotation = Annotation(label=NEVER_TAUGHT, role="test")
    return Listing([Photo(path, annotation) for path, _ in photos], skipped)
