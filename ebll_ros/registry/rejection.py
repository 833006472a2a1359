"""The change that teaches "this is not X" and "this is none of mine". It needs no training."""

import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.images.boxes import area, intersection, relative
from ebll_ros.images.frame import Frame
from ebll_ros.images.preprocess import check_region, clip
from ebll_ros.images.windows import Pyramid
from ebll_ros.perception.main_object import classify_regions
from ebll_ros.perception.perception import LoadedModel
from ebll_ros.perception.suppression import Finding
from ebll_ros.progress import Progress
from ebll_ros.readout.negatives import negatives_from
from ebll_ros.readout.origins import origin_of
from ebll_ros.registry.candidates import Candidates
from ebll_ros.registry.changes import Change, Draft, with_origin
from ebll_ros.settings.serving import DecisionSettings
from ebll_ros.store.catalog import listed
from ebll_ros.store.history import ID_LENGTH, with_history
from ebll_ros.store.manifest import LessonRecord, Origin, Pointer, Taught
from ebll_ros.store.version import Version, model_of
from ebll_ros.training.objects.negatives import negatives_among, search_all

_ROUNDS = 3
"""Once one outline or one name is refused, the search may come up with another."""
_IN_REGION = 0.6


@dataclass
class Reject(Change):
    """What lies in each frame's region, or in all of it, is not `label`. Empty: not any label."""

    candidates: Candidates
    evaluator: Evaluator
    frames: Sequence[Frame]
    label: str
    settings: DecisionSettings

    def onto(self, base: Version, pointer: Pointer, progress: Progress) -> Draft:
        for frame in self.frames:
            check_region(frame.annotation.region)
        manifest, model = with_history(base.manifest, base.blobs), base.model
        lesson = uuid.uuid4().hex[:ID_LENGTH]
        labels = [manifest.catalog.label_id(self.label)] if self.label else None
        if not (model.locator and set(labels or ()) <= set(model.memory.object_labels)):
            raise EbllError(
                f"{repr(self.label) if self.label else 'What is taught'} was learned from whole "
                "pictures, with no object cut out. Teach this picture as the background instead."
            )
        rejected: set[int] = set()
        for _ in range(_ROUNDS):
            findings = list(self._findings(self.evaluator.loaded(model, self.settings), progress))
            if rejected:
                findings = [each for each in findings if each.answer.known]
            negatives = negatives_among(findings, by_user=True, labels=labels)
            if not negatives:
                break
            rejected.update(negatives)
            manifest = self.candidates.rejecting(
                manifest, negatives_from(negatives, origin_of(lesson))
            )
            model = model_of(manifest, base.blobs)
        if not rejected:
            name = repr(self.label) if self.label else "a taught object"
            raise EbllError(f"Nothing there is taken for {name}. Is the thing still in view?")
        taught = (Taught(label=x, first_id=x, frames=len(self.frames)) for x in sorted(rejected))
        record = LessonRecord(id=lesson, kind="reject", created=time.time(), taught=tuple(taught))
        manifest = manifest.model_copy(update={"history": (*manifest.history, record)})
        names = listed([manifest.catalog.labels[label] for label in sorted(rejected)])
        return Draft(with_origin(manifest, Origin(kind="reject", reason=f"This is not {names}.")))

    def _findings(self, model: LoadedModel, progress: Progress) -> Iterator[Finding]:
        for done, frame in enumerate(self.frames):
            progress("searching frames", done, len(self.frames))
            height, width = frame.pixels.shape[:2]
            region = clip(frame.annotation.region, width, height)
            corners = relative(region, 1, 1)
            for each in search_all(frame.pixels, model):
                if intersection(each.outline.box, corners) > _IN_REGION * area(each.outline.box):
                    yield each
            if frame.annotation.region:
                # As it is answered by itself, when a detector or a parameter gives this region.
                image = Pyramid(frame.pixels)
                (alone,) = classify_regions(image, [region], model.engine, model.decoder)
                yield from filter(None, [alone.finding])
