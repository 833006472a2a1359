"""A data set's held-out photos as scenes, on which boxes are scored."""

from collections.abc import Iterator
from pathlib import Path

from ebll_ros.errors import EbllError
from ebll_ros.images.errors import ImageError, Skipped, describe_skipped
from ebll_ros.settings.pixels import PixelRange
from ebll_ros.sources.annotated.dataset import AnnotatedSet, find_annotated
from ebll_ros.sources.annotated.objects import placed_objects
from ebll_ros.sources.folders.photos import decode_photo
from ebll_ros.sources.scenes import MarkedScene, Scenes, SceneSource, TrueBox, boxes_file_in

_NOT_HELD_OUT = (
    "The data set has no test or validation split, so all of its photos are scored. If the store "
    "was taught from them, these figures are too high."
)


class AnnotatedScenes:
    def __init__(self, dataset: AnnotatedSet) -> None:
        photos, self._skipped, self._is_held_out = dataset.to_score()
        root = dataset.files.root
        # A file's name need not be valid text.
        names = (str(x.path.relative_to(root)).encode(errors="replace").decode() for x in photos)
        self._photos = dict(zip(names, photos, strict=True))
        self.names = list(self._photos)

    def is_all_of(self, path: Path) -> bool:
        return True

    def scenes(self, pixel_range: PixelRange = None) -> Iterator[MarkedScene]:
        failed = 0
        for name, photo in self._photos.items():
            try:
                pixels = decode_photo(photo.path, pixel_range).owned_rgb()
                placed = placed_objects(photo, pixels.shape[1], pixels.shape[0])
            except ImageError as error:
                self._skipped.append(Skipped(str(photo.path), str(error)))
                failed += 1
                if failed == len(self._photos):
                    raise EbllError(f"No photo can be scored. {photo.path}: {error}") from error
                continue
            boxes = (TrueBox(label=x.label, box=x.box, difficult=x.difficult) for x in placed)
            yield MarkedScene(name, pixels, tuple(boxes))

    def notes(self) -> list[str]:
        skipped = [x.encode(errors="replace").decode() for x in describe_skipped(self._skipped)]
        return skipped if self._is_held_out else [_NOT_HELD_OUT, *skipped]


def scenes_in(path: Path) -> Scenes | None:
    """Those of a boxes.json, or of a YOLO, COCO or Pascal VOC data set, if `path` is either."""
    file = boxes_file_in(path)
    dataset = find_annotated(path) if file in (None, path) else None
    if dataset:
        return AnnotatedScenes(dataset)
    return SceneSource(file) if file else None
