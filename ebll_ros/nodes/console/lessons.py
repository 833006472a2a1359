"""Starts the lessons that the page asks for: from a camera, from files, or as a correction."""

import asyncio
from typing import Any
from urllib.parse import unquote

from aiohttp import BodyPartReader, MultipartReader, web
from pydantic import BaseModel, ConfigDict

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Region
from ebll_ros.limits import MAX_FRAMES_PER_TASK
from ebll_ros.nodes.client.client import Client, Ticket
from ebll_ros.nodes.console.uploads import Upload, Uploads
from ebll_ros.nodes.console.view import Views

_CHUNK_BYTES = 2**18


class LessonForm(BaseModel):
    """What every lesson has, wherever its frames come from. `condition` is "FACTOR=LEVEL, ..."."""

    model_config = ConfigDict(extra="forbid")

    label: str = ""
    task: str = ""
    background: bool = False
    method: str = ""
    condition: str = ""
    more_labels_follow: bool = False

    def levels(self) -> dict[str, str]:
        pairs = [each.partition("=") for each in self.condition.split(",") if each.strip()]
        for factor, equals, _ in pairs:
            if not equals:
                raise EbllError(f"Write a condition as in room=cellar, not as {factor.strip()!r}.")
        return {factor: level for factor, _, level in pairs}

    def check_name(self) -> None:
        if not (self.label or self.background):
            raise EbllError("Give the object a name.")


class Lessons:
    """Each method that starts a job returns its ID."""

    def __init__(self, client: Client, views: Views, uploads: Uploads, limit_mb: int) -> None:
        self._client = client
        self._views = views
        self._uploads = uploads
        self._limit_mb = limit_mb

    def teach(
        self, region: Region | None = None, source: str = "", path: str = "", **fields: Any
    ) -> str:
        """Teach from the camera `source`, or from a `path` in the learner's data folders."""
        form = LessonForm(**fields)
        # A folder or a bag can bring its own labels.
        if path and (form.task or form.label or form.background):
            return self._start(form, source=path).job_id
        form.check_name()
        return self._start(form, region=region, image_topics=[self._views[source].topic()]).job_id

    def correct(self, label: str, region: Region | None = None, source: str = "") -> str:
        # The classifier's recent frames are not of a region that was dragged on the page.
        if region:
            return self.teach(region, source, label=label)
        return self._client.correct(label, camera=self._views[source].camera()).job_id

    def close_task(self, task: str) -> str:
        """Train a task that waits for more labels."""
        return self._client.teach(task=task).job_id

    async def upload(self, request: web.Request) -> web.Response:
        """Teach from the files in a multipart body. The query's `lesson` is a `LessonForm`."""
        if request.content_type != "multipart/form-data":
            raise web.HTTPUnsupportedMediaType(text="Send multipart/form-data.")
        form = LessonForm.model_validate_json(request.query.get("lesson", "{}"))
        form.check_name()
        form.levels()
        try:
            return web.json_response(await self._teach_files(form, await request.multipart()))
        except ValueError as error:
            raise web.HTTPBadRequest(text=f"The upload is malformed: {error}") from None
        except OSError as error:
            raise EbllError(f"The upload cannot be saved for the learner: {error}") from None

    async def _teach_files(self, form: LessonForm, parts: MultipartReader) -> str:
        upload = await asyncio.to_thread(self._uploads.begin)
        ticket = None
        try:
            await self._save(parts, upload)
            ticket = await asyncio.to_thread(self._start, form, source=upload.source())
            self._uploads.delete_once_read(upload, ticket)
            return ticket.job_id
        except EbllError as error:
            if str(error).startswith("There is no photo"):
                raise EbllError(
                    "The learner cannot see the upload. Run the console on the learner's machine."
                ) from None
            raise EbllError(upload.in_users_words(str(error))) from None
        finally:
            if not ticket:
                upload.delete()

    async def _save(self, parts: MultipartReader, upload: Upload) -> None:
        room = self._limit_mb * 10**6
        for _ in range(MAX_FRAMES_PER_TASK + 1):
            part = await parts.next()
            if not isinstance(part, BodyPartReader):
                return
            with upload.add(unquote(part.filename or "A file")).open("wb") as file:
                while chunk := await part.read_chunk(_CHUNK_BYTES):
                    room -= len(chunk)
                    if room < 0:
                        raise EbllError(f"An upload may hold at most {self._limit_mb} MB.")
                    await asyncio.to_thread(file.write, chunk)
        raise EbllError(f"An upload may hold at most {MAX_FRAMES_PER_TASK:,} files.")

    def _start(self, form: LessonForm, **origin: Any) -> Ticket:
        fields = form.model_dump(exclude={"condition"})
        return self._client.teach(condition=form.levels(), **fields, **origin)
