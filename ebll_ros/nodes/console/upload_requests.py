"""The requests that carry files, in a multipart body."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar
from urllib.parse import unquote

from aiohttp import BodyPartReader, MultipartReader, web

from ebll_ros.errors import EbllError
from ebll_ros.limits import MAX_FRAMES_PER_TASK
from ebll_ros.nodes.client.client import Client
from ebll_ros.nodes.console.lessons import LessonForm
from ebll_ros.nodes.console.pictures import data_url
from ebll_ros.nodes.console.uploads import Upload, Uploads
from ebll_ros.sources.folders.photos import read_photo

T = TypeVar("T")

_CHUNK_BYTES = 2**18
_UNPACKED = 4
"""A zip file may unpack to so many times the limit of an upload."""


class UploadRequests:
    """`with_nodes` is entered around each wait for a node, and raises if one is missing."""

    def __init__(
        self,
        client: Client,
        uploads: Uploads,
        limit_mb: int,
        with_nodes: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._client = client
        self._uploads = uploads
        self._limit_mb = limit_mb
        self._most_unpacked = _UNPACKED * limit_mb * 10**6
        self._with_nodes = with_nodes

    async def upload(self, request: web.Request) -> web.Response:
        """Teach from the files, and give the job's ID. The query's `lesson` is a `LessonForm`."""
        form = LessonForm.model_validate_json(request.query.get("lesson", "{}"))
        form.levels()

        def teach(upload: Upload) -> str:
            source = upload.source(self._most_unpacked)
            # A data set brings its own labels.
            if not upload.zip_name():
                form.check_name()
            elif not (form.task or form.label or form.background):
                form.task = upload.zip_name()
            ticket = form.start(self._client, source=source)
            self._uploads.delete_once_read(upload, ticket)
            return ticket.job_id

        return await self._answer(request, teach)

    async def photo(self, request: web.Request) -> web.Response:
        """Give a photo back as the learner would read it, which a browser may not do."""

        def show(upload: Upload) -> dict[str, Any]:
            pixels = read_photo(upload.source(self._most_unpacked))
            upload.delete()
            return {"picture": data_url(pixels), "size": pixels.shape[1::-1]}

        return await self._answer(request, show)

    async def _answer(self, request: web.Request, use: Callable[[Upload], Any]) -> web.Response:
        if request.content_type != "multipart/form-data":
            raise web.HTTPUnsupportedMediaType(text="Send multipart/form-data.")
        try:
            return web.json_response(await self._receive(await request.multipart(), use))
        except ValueError as error:
            raise web.HTTPBadRequest(text=f"The upload is malformed: {error}") from None
        except OSError as error:
            raise EbllError(f"The upload cannot be saved for the learner: {error}") from None

    async def _receive(self, parts: MultipartReader, use: Callable[[Upload], T]) -> T:
        upload = await self._waiting(self._uploads.begin)
        try:
            await self._save(parts, upload)
            return await self._waiting(lambda: use(upload))
        except BaseException as error:
            upload.delete()
            if not isinstance(error, EbllError):
                raise
            if str(error).startswith("There is no photo"):
                raise EbllError(
                    "The learner cannot see the upload. Run the console on the learner's machine."
                ) from None
            raise EbllError(upload.in_users_words(str(error))) from None

    async def _waiting(self, work: Callable[[], T]) -> T:
        def watched() -> T:
            with self._with_nodes():
                return work()

        return await asyncio.to_thread(watched)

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
