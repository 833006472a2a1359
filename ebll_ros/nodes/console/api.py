"""The console's HTTP API. Each request is a POST to /api/NAME, with its arguments as JSON."""

import asyncio
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, Literal

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import TypeAdapter, ValidationError, validate_call

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.reports import wording
from ebll_ros.evaluation.reports.grid import grids, totals
from ebll_ros.evaluation.reports.report import Cell
from ebll_ros.images.frame import Region
from ebll_ros.nodes.client.client import Client
from ebll_ros.nodes.client.replies import RobotEntry
from ebll_ros.nodes.console.view import View
from ebll_ros.settings.base import check_names

_ARGUMENTS = TypeAdapter(dict[str, Any])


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

    def __init__(self, client: Client, camera: str) -> None:
        self._client, self._camera = client, camera
        self._views: dict[str, View] = {}
        self._lock = threading.Lock()

    def routes(self) -> list[web.RouteDef]:
        own = self.state, self.look, self.labels, self.versions, self.report, self.teach
        client = self._client
        forwarded = client.cancel, client.pause, client.resume, client.rename, client.forget
        versions = client.promote, client.rollback, client.set_canaries
        return [_route(call) for call in (*own, *forwarded, *versions)]

    def state(self) -> dict[str, Any]:
        """Return the state of the model and the jobs from cached messages, with no service call.

        `edition` changes whenever the labels, versions or report may have changed, which tells the
        page to fetch them again.
        """
        model, jobs, node = self._client.model(), self._client.jobs(), self._client.ros.node
        peers = {"manager": "model_status", "learner": "job_status"}
        absent = [name for name, topic in peers.items() if not node.count_publishers(topic)]
        robots = self._client.robots() if node.count_publishers("fleet_status") else None
        return {
            "namespace": node.get_namespace(),
            "backbone": model.backbone,
            "version": model.version,
            "staged": model.staged_version,
            "edition": f"{model.store_id} {model.swaps} {model.newest.version}",
            "warnings": [*model.warnings, *(f"The {name} is not running." for name in absent)],
            "robots": None if robots is None else list(map(_robot, robots)),
            "jobs": [
                asdict(job) | {"state": job.state.name, "ended": job.ended}
                for job in jobs
                if not job.ended or job is jobs[-1]
            ],
        }

    def look(self, region: Region | None = None, source: str = "") -> dict[str, Any]:
        return self._view(source).look(region)

    def _view(self, source: str) -> View:
        """Each is made on first use, so that a workstation does not read every robot's topics."""
        with self._lock:
            if source not in self._views:
                cameras = {"": (self._camera, "")}
                for each in self._client.robots() if source else ():
                    cameras |= {name: (x, each.robot) for name, x in _sources(each).items()}
                check_names([source], cameras, "robot")
                self._views[source] = View(self._client, *cameras[source])
            return self._views[source]

    def labels(self) -> list[dict[str, Any]]:
        return [each._asdict() for each in self._client.labels()]

    def versions(self) -> list[dict[str, Any]]:
        return [each._asdict() for each in self._client.versions()]

    def report(self, data: Literal["holdout", "stress"] = "holdout") -> dict[str, Any]:
        """Return the report as one table, with a row for each task.

        A row holds the task's overall accuracy, then its accuracy at each level of each factor.
        """
        report = self._client.report(data=data)
        shown = [grid for grid in grids(report) if data != "stress" or grid.source == "simulated"]
        rows = totals(report) if report.count else []
        return {
            "summary": wording.summary(report),
            "notes": report.notes if report.tasks else [],
            "factors": [
                {
                    "name": factor,
                    "source": grid.source,
                    "levels": [wording.LEVEL_NAMES.get(factor, {}).get(x, x) for x in levels],
                }
                for grid in shown
                for factor, levels in grid.levels.items()
            ],
            "rows": [
                {
                    "task": wording.task_name(total.task),
                    "cells": [
                        _cell(total),
                        *(_cell(cell) for grid in shown for cell in grid.rows.get(total.task, ())),
                    ],
                }
                for total in rows
            ],
        }

    def teach(
        self,
        label: str = "",
        task: str = "",
        background: bool = False,
        region: Region | None = None,
        source: str = "",
    ) -> str:
        if not (label or background):
            raise EbllError("Give the object a name.")
        ticket = self._client.teach(
            label,
            task=task,
            background=background,
            region=region,
            image_topics=[self._view(source).topic()],
        )
        return ticket.job_id


def _sources(robot: RobotEntry) -> dict[str, str]:
    return {f"{robot.robot}/{camera}".rstrip("/"): camera for camera in robot.cameras or [""]}


def _robot(robot: RobotEntry) -> dict[str, Any]:
    silence = time.time() - robot.last_contact
    return robot._asdict() | {"sources": list(_sources(robot)), "silent_seconds": silence}


def _cell(cell: Cell) -> dict[str, Any]:
    return cell.model_dump(include={"accuracy", "correct", "count"}) | {
        "interval": wording.interval(cell)
    }


def _route(call: Callable[..., Any]) -> web.RouteDef:
    validated_call = validate_call(call)

    async def answer(request: web.Request) -> web.Response:
        arguments = _ARGUMENTS.validate_json(await request.read())
        return web.json_response(await asyncio.to_thread(lambda: validated_call(**arguments)))

    return web.post(f"/api/{call.__name__}", answer)
