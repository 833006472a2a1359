"""The scenes that a user keeps with the store, on which every version's boxes are checked.

They belong to the store and to no version. So a rollback or an import keeps them, no export or
robot of a fleet gets them, and one that is removed is gone at once.
"""

from collections.abc import Collection, Sequence
from itertools import compress
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.images.boxes import in_pixels, relative
from ebll_ros.images.frame import Rgb
from ebll_ros.images.png import from_png, to_jpeg
from ebll_ros.limits import MAX_KEPT_SCENES
from ebll_ros.settings.base import check_names
from ebll_ros.sources.annotated.scenes import scenes_in
from ebll_ros.sources.scenes import BOXES_FILE, MarkedScene, TrueBox
from ebll_ros.store.blobs import Blobs, Digest
from ebll_ros.store.catalog import Catalog, clean_name
from ebll_ros.store.files import DamagedError, Record, digest_of, list_folder, writing
from ebll_ros.store.store import Store

_LONGEST_SIDE = 1280
_QUALITY = 95
_GREY = 128


class KeptScene(Record):
    """`ids` has the ID of each name that was a label when that was last looked up.

    Labels from `next_label` on were taught after the scene was marked.
    """

    format: ClassVar[int] = 4

    name: str
    image: Digest
    boxes: tuple[TrueBox, ...]
    ids: dict[str, int]
    next_label: int

    def boxes_in(self, catalog: Catalog) -> tuple[TrueBox, ...]:
        """With the names that their labels have in `catalog`."""
        names = {old: catalog.labels.get(label, old) for old, label in self.ids.items()}
        return tuple(
            x.model_copy(update={"label": names.get(x.label, x.label)}) for x in self.boxes
        )

    def knowing(self, catalog: Catalog) -> "KeptScene":
        names = {each.label for each in self.boxes}
        ids = {name: label for label, name in catalog.labels.items() if name in names}
        kept = {name: label for name, label in self.ids.items() if label in catalog.labels}
        return self.model_copy(update={"ids": self.ids | ids | kept})


class KeptScenes:
    """Only the store's writer may change them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._folder = store.scenes
        self._images = Blobs(store.scenes / "images")

    def read(self) -> tuple[list[KeptScene], list[str]]:
        """In the order of their names, and a warning for each that is damaged."""
        scenes, warnings = [], []
        for path in list_folder(self._folder, "*.json"):
            try:
                scene = KeptScene.read(path)
                self._images.get(scene.image)
                scenes.append(scene)
            except DamagedError as error:
                warnings.append(f"A kept scene is left out: {error} Add it again.")
        return sorted(scenes, key=lambda each: each.name), warnings

    def pixels(self, scene: KeptScene) -> Rgb:
        return from_png(self._images.get(scene.image))

    def marked_in(self, path: Path, removed: Collection[str]) -> list[MarkedScene]:
        """Read the scenes at `path`, if there is room for them once the `removed` are gone."""
        source = scenes_in(path)
        if not source:
            raise EbllError(
                f"{path} has no {BOXES_FILE}, which marks the objects in each photo, and is no "
                "YOLO, COCO or Pascal VOC data set."
            )
        self._check_room(source.names, removed)
        return [_shrunk(each) for each in source.scenes(self._store.pixel_range())]

    def _check_room(self, added: Collection[str], removed: Collection[str]) -> None:
        names = {each.name for each in self.read()[0]}
        check_names(removed, names, "scene")
        count = len(names.difference(removed).union(added))
        if count > MAX_KEPT_SCENES:
            raise EbllError(
                f"That makes {count} scenes; a store keeps at most {MAX_KEPT_SCENES}. "
                "`ebll report --data` scores any number."
            )

    def change(
        self, added: Sequence[MarkedScene], removed: Collection[str], catalog: Catalog
    ) -> None:
        """An added scene replaces one of the same name. Damaged ones are deleted."""
        added = [each._replace(name=clean_name(each.name, "scene's name")) for each in added]
        self._check_room([each.name for each in added], removed)
        with writing(self._folder):
            self._folder.mkdir(exist_ok=True)
            for name in removed:
                self._file(name).unlink(missing_ok=True)
            for name, pixels, boxes in map(_shrunk, added):
                image = self._images.put(to_jpeg(pixels, _QUALITY))
                scene = KeptScene(
                    name=name, image=image, boxes=boxes, ids={}, next_label=catalog.next_label
                )
                scene.knowing(catalog).write(self._file(name))
        self._delete_unused()

    def paint_over(self, label: str, catalog: Catalog) -> None:
        """Turn the boxes of this label grey, and unmark them. The rest of each scene stays."""
        for scene in self.read()[0]:
            is_own = [each.label == label for each in scene.boxes_in(catalog)]
            if any(is_own):
                pixels = self.pixels(scene).copy()
                for x, y, width, height in (each.box for each in compress(scene.boxes, is_own)):
                    pixels[max(y, 0) : y + height, max(x, 0) : x + width] = _GREY
                boxes = tuple(x for x, own in zip(scene.boxes, is_own, strict=True) if not own)
                changes = {"image": self._images.put(to_jpeg(pixels, _QUALITY)), "boxes": boxes}
                scene.model_copy(update=changes).write(self._file(scene.name))
        self._delete_unused()

    def _delete_unused(self) -> None:
        scenes = self.read()[0]
        used = {self._file(x.name) for x in scenes}
        used |= {self._images.folder / x.image for x in scenes}
        with writing(self._folder):
            for path in (*list_folder(self._folder), *list_folder(self._images.folder)):
                if path not in used and path.is_file():
                    path.unlink()

    def note_ids(self, catalog: Catalog) -> None:
        """Before a rename, so that the boxes of labels which were taught since then follow it."""
        for scene in self.read()[0]:
            if (noted := scene.knowing(catalog)) != scene:
                noted.write(self._file(scene.name))

    def _file(self, name: str) -> Path:
        return self._folder / f"{digest_of(name.encode())}.json"


def _shrunk(scene: MarkedScene) -> MarkedScene:
    """At the size at which it is kept."""
    height, width = scene.pixels.shape[:2]
    factor = _LONGEST_SIDE / max(height, width)
    if factor >= 1:
        return scene
    size = [max(1, round(side * factor)) for side in (width, height)]
    pixels = np.asarray(cv2.resize(scene.pixels, size, interpolation=cv2.INTER_AREA), np.uint8)
    boxes = (
        each.model_copy(update={"box": in_pixels(relative(each.box, width, height), *size)})
        for each in scene.boxes
    )
    return MarkedScene(scene.name, pixels, tuple(boxes))
