"""The console's HTTP API. Each request is a POST to /api/NAME, with its arguments as JSON."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, Literal

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import TypeAdapter, ValidationError, validate_call

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Region
from ebll_ros.nodes.client.client import Client
from ebll_ros.nodes.client.replies import Change, RobotEntry
from ebll_ros.nodes.console.cards import Cards
from ebll_ros.nodes.console.guard import UPLOAD_PATH
from ebll_ros.nodes.console.heatmap import heatmap
from ebll_ros.nodes.console.learner_watch import LearnerWatch
from ebll_ros.nodes.console.lessons import Lessons
from ebll_ros.nodes.console.remote_parameters import RemoteParameters
from ebll_ros.nodes.console.uploads import Uploads
from ebll_ros.nodes.console.view import Views, sources_of
from ebll_ros.settings.console import ConsoleSettings
from ebll_ros.settings.serving import UnknownSettings
from ebll_ros.settings.training import METHODS

_ARGUMENTS = TypeAdapter(dict[str, Any])
_SWEEP_SECONDS = 0.25


@web.middleware
async def report_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Turn bad arguments into HTTP 400 and an `EbllError` into 409, with the message as body."""
    try:
        return await handler(request)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors())
        raise web.HTTPBadRequest(text=" ".join(problems)) from None
    except EbllError as error:
        raise web.HTTPConflict(text=str(error)) from None


class Api:
    """In a fleet, `source` in a request is ROBOT or ROBOT/CAMERA, as `state` lists them."""

    def __init__(self, client: Client, settings: ConsoleSettings) -> None:
        self._client = client
        self._settings = settings
        self._views = Views(client, settings.camera)
        self._learner = LearnerWatch(client)
        self._parameters = RemoteParameters(client.ros)
        self._uploads = Uploads(client, self._learner, self._parameters)
        self._cards = Cards(client, self._learner, self._uploads.in_users_words)
        self._lessons = Lessons(client, self._views, self._uploads, settings.upload_limit_mb)

    def routes(self) -> list[web.RouteDef]:
        client = self._client
        lessons = self._lessons
        calls: list[Callable[..., Any]] = [
            *(self.state, self.look, self.labels, self.versions, self.report),
            *(self.strictness, self.set_strictness),
            *(lessons.teach, lessons.correct, lessons.close_task, self._cards.dismiss),
            *(self.reject, self.keep_view),
            *(client.cancel, client.pause, client.resume, client.rename, client.forget),
            *(client.promote, self.rollback, client.set_canaries),
        ]
        return [*map(_route, calls), web.post(UPLOAD_PATH, lessons.upload)]

    async def deleting_uploads(self, app: web.Application) -> AsyncIterator[None]:
        """An aiohttp cleanup context, so that photos are deleted even if no page is open."""

        async def sweep() -> None:
            while True:
                await asyncio.to_thread(self._uploads.sweep)
                await asyncio.sleep(_SWEEP_SECONDS)

        sweeping = asyncio.create_task(sweep())
        yield
        sweeping.cancel()
        # The client is closed by now, which may have made the last sweep fail.
        await asyncio.gather(sweeping, return_exceptions=True)
        self._uploads.close()

    def state(self) -> dict[str, Any]:
        """Return the state of the model and the jobs from cached messages, with no service call.

        `edition` changes whenever the labels, versions or report may have changed, which tells the
        page to fetch them again.
        """
        model = self._client.model()
        node = self._client.ros.node
        peers = {"manager": node.count_publishers("model_status"), "learner": self._learner.runs()}
        absent = [name for name, runs in peers.items() if not runs]
        robots = self._client.robots() if node.count_publishers("fleet_status") else None
        changes = model.store_id, model.swaps, model.staged_version, model.newest.version
        return {
            "namespace": node.get_namespace(),
            "backbone": model.backbone,
            "version": model.version,
            "staged": model.staged_version,
            "edition": " ".join(map(str, changes)),
            "warnings": [*model.warnings, *(f"The {name} is not running." for name in absent)],
            "robots": None if robots is None else list(map(_robot, robots)),
            "jobs": self._cards.shown(model),
            "paused": self._client.paused(),
            "methods": METHODS,
            "upload_limit_mb": self._settings.upload_limit_mb,
        }

    def look(self, region: Region | None = None, source: str = "") -> dict[str, Any]:
        return self._views[source].look(region)

    def reject(self, label: str = "", region: Region | None = None, source: str = "") -> Change:
        return self._client.reject(label, region=region, image_topic=self._views[source].topic())

    def keep_view(self, boxes: list[tuple[str, Region]], source: str = "") -> list[str]:
        return self._client.keep_view(boxes, image_topic=self._views[source].topic())

    def strictness(self, source: str = "") -> float:
        return float(self._parameters.get(self._views[source].classifier, "strictness"))

    def set_strictness(self, value: float, source: str = "") -> None:
        checked = UnknownSettings.parse({"strictness": value}).strictness
        self._parameters.set(self._views[source].classifier, "strictness", checked)

    def labels(self) -> list[dict[str, Any]]:
        return [each._asdict() for each in self._client.labels()]

    def versions(self) -> list[dict[str, Any]]:
        return [each._asdict() for each in self._client.versions()]

    def rollback(self, version: int = 0, live: int = 0) -> Change:
        """Go back to `version`, provided that `live` is still the live one. 0: whichever is."""
        now = self._client.model().version
        if live not in (0, now):
            raise EbllError(f"Nothing was changed: version {now} is live now, not version {live}.")
        return self._client.rollback(version)

    def report(self, data: Literal["holdout", "stress"] = "holdout") -> dict[str, Any]:
        return heatmap(self._client.report(data=data))


def _robot(robot: RobotEntry) -> dict[str, Any]:
    silence = time.time() - robot.last_contact
    return robot._asdict() | {"sources": list(sources_of(robot)), "silent_seconds": silence}


def _route(call: Callable[..., Any]) -> web.RouteDef:
    validated_call = validate_call(call)

    async def answer(request: web.Request) -> web.Response:
        arguments = _ARGUMENTS.validate_json(await request.read())
        return web.json_response(await asyncio.to_thread(lambda: validated_call(**arguments)))

    return web.post(f"/api/{call.__name__}", answer)
