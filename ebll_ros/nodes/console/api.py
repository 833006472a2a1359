"""The console's HTTP API. Each request is a POST to /api/NAME, with its arguments as JSON."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import TypeAdapter, ValidationError, validate_call

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Region
from ebll_ros.nodes.client.client import Client
from ebll_ros.nodes.client.replies import RobotEntry
from ebll_ros.nodes.common.camera import topic_of
from ebll_ros.nodes.console.cards import Cards
from ebll_ros.nodes.console.guard import PHOTO_PATH, UPLOAD_PATH
from ebll_ros.nodes.console.heatmap import heatmap
from ebll_ros.nodes.console.history import History
from ebll_ros.nodes.console.learner_watch import LearnerWatch
from ebll_ros.nodes.console.lessons import Lessons
from ebll_ros.nodes.console.presence import Presence
from ebll_ros.nodes.console.recording import Recording
from ebll_ros.nodes.console.remote_parameters import RemoteParameters
from ebll_ros.nodes.console.upload_requests import UploadRequests
from ebll_ros.nodes.console.uploads import Uploads
from ebll_ros.nodes.console.view import Views, sources_of
from ebll_ros.settings.console import ConsoleSettings
from ebll_ros.settings.serving import UnknownSettings
from ebll_ros.settings.training import METHODS

_ARGUMENTS = TypeAdapter(dict[str, Any])
_SWEEP_SECONDS = 0.25
_TEACHERS = ("learner", "manager")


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
        self._presence = Presence(client.ros)
        self._recording = Recording(client)
        self._parameters = RemoteParameters(client.ros)
        learner = LearnerWatch(client, self._presence)
        self._uploads = Uploads(client, learner, self._parameters)
        self._cards = Cards(client, learner, self._recording, self._uploads.in_users_words)

    def routes(self) -> list[web.RouteDef]:
        client = self._client
        history = History(client)
        lessons = Lessons(client, self._views, self._cards)
        limit_mb = self._settings.upload_limit_mb
        files = UploadRequests(client, self._uploads, limit_mb, lambda: self._needing(_TEACHERS))
        by_nodes_needed: dict[tuple[str, ...], list[Callable[..., Any]]] = {
            (): [
                *(self.state, self.look, self._recording.cutouts),
                *(self._cards.dismiss, lessons.check_size),
            ],
            ("classifier",): [self.strictness, self.set_strictness],
            ("learner",): [client.cancel, client.pause, client.resume],
            ("manager",): [
                *(history.labels, history.lessons, history.versions, history.losses, self.report),
                *(client.rename, client.forget, client.undo, history.promote, history.rollback),
                *(lessons.check_label, lessons.reject, lessons.keep_view, client.set_canaries),
            ],
            _TEACHERS: [lessons.teach, lessons.correct, lessons.close_task],
            ("classifier", *_TEACHERS): [lessons.cut_out],
        }
        routes = [self._route(x, nodes) for nodes, calls in by_nodes_needed.items() for x in calls]
        return [*routes, web.post(UPLOAD_PATH, files.upload), web.post(PHOTO_PATH, files.photo)]

    async def sweeping(self, app: web.Application) -> AsyncIterator[None]:
        """An aiohttp cleanup context, so that photos and cards go even if no page is open."""

        async def sweep() -> None:
            while True:
                await asyncio.to_thread(self._uploads.sweep)
                self._cards.sweep()
                await asyncio.sleep(_SWEEP_SECONDS)

        sweeping = asyncio.create_task(sweep())
        yield
        sweeping.cancel()
        # The client is closed by now, which may have made the last sweep fail.
        await asyncio.gather(sweeping, return_exceptions=True)
        self._uploads.close()

    def state(self) -> dict[str, Any]:
        """Return the state of the nodes and the jobs from cached messages. It never waits."""
        presence = self._presence
        robots = presence.robots()
        return {
            "namespace": self._client.ros.node.get_namespace(),
            "model": presence.model and _model(presence.model),
            "absences": {name: presence.absence(name) for name in _TEACHERS},
            "classifier_faults": presence.classifier_faults(),
            "robots": None if robots is None else list(map(_robot, robots)),
            "jobs": self._cards.shown(presence.model),
            "cutouts": self._recording.edition(),
            "paused": self._client.paused(),
            "methods": METHODS,
            "upload_limit_mb": self._settings.upload_limit_mb,
        }

    def look(
        self, region: Region | None = None, source: str = "", unknown: bool = False
    ) -> dict[str, Any]:
        with self._client.ros.checking(self._presence.watch(["classifier"], source)):
            return self._views[source].look(region, unknown)

    def strictness(self, source: str = "") -> dict[str, Any]:
        """`processes` tells the page when the classifier has been restarted."""
        view = self._views[source]
        value = float(self._parameters.get(view.classifier, "strictness"))
        processes = self._presence.processes(topic_of(view.camera(), "recognition"))
        return {"value": value, "processes": sorted(processes)}

    def set_strictness(self, value: float, source: str = "") -> None:
        checked = UnknownSettings.parse({"strictness": value}).strictness
        self._parameters.set(self._views[source].classifier, "strictness", checked)

    def report(self, data: Literal["holdout", "stress"] = "holdout") -> dict[str, Any]:
        return heatmap(self._client.report(data=data))

    @contextmanager
    def _needing(self, nodes: Sequence[str], source: str = "") -> Iterator[None]:
        """Refuse at once if one of the `nodes` is missing, and stop waiting for one that goes."""
        check = self._presence.watch(nodes, source)
        check()
        with self._client.ros.checking(check):
            yield

    def _route(self, call: Callable[..., Any], nodes: Sequence[str]) -> web.RouteDef:
        validated_call = validate_call(call)

        def work(arguments: dict[str, Any]) -> Any:
            if not nodes:
                return validated_call(**arguments)
            with self._needing(nodes, str(arguments.get("source", ""))):
                return validated_call(**arguments)

        async def answer(request: web.Request) -> web.Response:
            arguments = _ARGUMENTS.validate_json(await request.read())
            return web.json_response(await asyncio.to_thread(work, arguments))

        return web.post(f"/api/{call.__name__}", answer)


def _model(model: Any) -> dict[str, Any]:
    """`edition` changes whenever the lists or the report may have, and the page fetches them."""
    changes = model.store_id, model.swaps, model.staged_version, model.newest.version
    return {
        "backbone": model.backbone,
        "version": model.version,
        "staged": model.staged_version,
        "edition": " ".join(map(str, changes)),
        "warnings": list(model.warnings),
    }


def _robot(robot: RobotEntry) -> dict[str, Any]:
    silence = time.time() - robot.last_contact
    return robot._asdict() | {"sources": list(sources_of(robot)), "silent_seconds": silence}
