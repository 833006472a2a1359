"""Starts the lessons that the page asks for from a camera or a path, and its corrections."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Region
from ebll_ros.images.preprocess import check_region
from ebll_ros.nodes.client.client import Client, Ticket
from ebll_ros.nodes.client.replies import Change
from ebll_ros.nodes.console.cards import Cards
from ebll_ros.nodes.console.pictures import data_url
from ebll_ros.nodes.console.view import View, Views
from ebll_ros.store.catalog import Catalog, clean_name, similar_label


class Aim(BaseModel):
    """Which object is meant, in the pixels of the camera or of the photo."""

    model_config = ConfigDict(extra="forbid")

    point: tuple[int, int] | None = None
    box: Region | None = None
    track: int = 0


class LessonForm(BaseModel):
    """What every lesson has, wherever its frames come from. `condition` is "FACTOR=LEVEL, ..."."""

    model_config = ConfigDict(extra="forbid")

    label: str = ""
    task: str = ""
    background: bool = False
    method: str = ""
    condition: str = ""
    more_labels_follow: bool = False
    distinct: bool = False
    aim: Aim | None = None

    def levels(self) -> dict[str, str]:
        pairs = [each.partition("=") for each in self.condition.split(",") if each.strip()]
        for factor, equals, _ in pairs:
            if not equals:
                raise EbllError(f"Write a condition as in room=cellar, not as {factor.strip()!r}.")
        return {factor: level for factor, _, level in pairs}

    def check_name(self) -> None:
        if not (self.label or self.background):
            raise EbllError("Give the object a name.")

    def start(self, client: Client, **origin: Any) -> Ticket:
        fields = self.model_dump(exclude={"condition", "aim"})
        return client.teach(condition=self.levels(), **fields, **dict(self.aim or Aim()), **origin)


class Lessons:
    """Each method that starts a job returns its ID."""

    def __init__(self, client: Client, views: Views, cards: Cards) -> None:
        self._client = client
        self._views = views
        self._cards = cards

    def check_label(self, label: str) -> str:
        """Refuse what cannot be a label. Returns the known one that it may be a spelling of."""
        label = clean_name(label, "label")
        known = [each.name for each in self._client.labels()]
        known += [job.label for job in self._client.jobs() if job.label and not job.ended]
        if label not in known:
            Catalog().taught(label, [label])
        return similar_label(label, known)

    def check_size(self, box: Region, kind: str) -> None:
        """Refuse a region or a box that is too small, as soon as it has been drawn."""
        check_region(box, kind)

    def teach(
        self, region: Region | None = None, source: str = "", path: str = "", **fields: Any
    ) -> str:
        """Teach from the camera `source`, or from a `path` in the learner's data folders."""
        form = LessonForm(**fields)
        # A folder or a bag can bring its own labels.
        if not (path and form.task):
            form.check_name()
        if path:
            return form.start(self._client, source=path).job_id
        topic = self._filming(source).topic()
        return form.start(self._client, region=region, image_topics=[topic]).job_id

    def close_task(self, task: str) -> str:
        """Train a task that waits for more labels."""
        return self._client.teach(task=task).job_id

    def cut_out(self, aim: Aim | None = None, source: str = "") -> dict[str, Any]:
        """What `correct` will learn, given this ID."""
        cutout = self._client.cut_out(camera=self._filming(source).camera(), **dict(aim or Aim()))
        return {"id": cutout.id, "picture": data_url(cutout.pixels)}

    def correct(self, label: str, cutout_id: str, distinct: bool = False) -> str:
        job_id = self._client.correct(label, cutout_id=cutout_id, distinct=distinct).job_id
        self._cards.note_correction(job_id)
        return job_id

    def reject(self, label: str = "", region: Region | None = None, source: str = "") -> Change:
        return self._client.reject(label, region=region, image_topic=self._filming(source).topic())

    def keep_view(self, boxes: list[tuple[str, Region]], source: str = "") -> list[str]:
        return self._client.keep_view(boxes, image_topic=self._filming(source).topic())

    def _filming(self, source: str) -> View:
        view = self._views[source]
        view.await_picture()
        return view
