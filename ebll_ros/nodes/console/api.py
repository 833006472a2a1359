"""What the page may ask for. Each request is a POST to /api/NAME, with its arguments as JSON."""

import asyncio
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
from ebll_ros.nodes.console.view import View

_ARGUMENTS = TypeAdapter(dict[str, Any])


@web.middleware
async def as_message(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A refusal reaches the page as its message."""
    try:
        return await handler(request)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors())
        raise web.HTTPBadRequest(text=" ".join(faults)) from None
    except EbllError as error:
        raise web.HTTPConflict(text=str(error)) from None


class Api:
    def __init__(self, client: Client, view: View) -> None:
        self._client, self._view = client, view

    def routes(self) -> list[web.RouteDef]:
        own = self.state, self.look, self.labels, self.versions, self.report, self.teach
        client = self._client
        plain = client.cancel, client.pause, client.resume, client.rename, client.forget
        return [_route(call) for call in (*own, *plain, client.promote, client.rollback)]

    def state(self) -> dict[str, Any]:
        """Costs the nodes nothing. `edition` changes when the lists and the report may have."""
        model, jobs, node = self._client.model(), self._client.jobs(), self._client.ros.node
        peers = {"manager": "model_status", "learner": "job_status"}
        absent = [name for name, topic in peers.items() if not node.count_publishers(topic)]
        return {
            "namespace": node.get_namespace(),
            "backbone": model.backbone,
            "version": model.version,
            "staged": model.staged_version,
            "edition": f"{model.store_id} {model.swaps} {model.newest.version}",
            "warnings": [*model.warnings, *(f"The {name} is not running." for name in absent)],
            "jobs": [
                asdict(job) | {"state": job.state.name, "ended": job.ended}
                for job in jobs
                if not job.ended or job is jobs[-1]
            ],
        }

    def look(self, region: Region | None = None) -> dict[str, Any]:
        return self._view.look(region)

    def labels(self) -> list[dict[str, Any]]:
        return [each._asdict() for each in self._client.labels()]

    def versions(self) -> list[dict[str, Any]]:
        return [each._asdict() for each in self._client.versions()]

    def report(self, data: Literal["holdout", "stress"] = "holdout") -> dict[str, Any]:
        """As one table: a row for each task, with its total and then each level of each factor."""
        report = self._client.report(data=data)
        # The stress test's own levels are what it was asked for.
        shown = [g for g in grids(report) if (g.source == "simulated") == (data == "stress")]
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
    ) -> str:
        if not (label or background):
            raise EbllError("Give the object a name.")
        ticket = self._client.teach(
            label,
            task=task,
            background=background,
            region=region,
            image_topics=[self._view.topic()],
        )
        return ticket.job_id


def _cell(cell: Cell) -> dict[str, Any]:
    return cell.model_dump(include={"accuracy", "correct", "count"}) | {
        "interval": wording.interval(cell)
    }


def _route(call: Callable[..., Any]) -> web.RouteDef:
    checked = validate_call(call)

    async def answer(request: web.Request) -> web.Response:
        arguments = _ARGUMENTS.validate_json(await request.read())
        return web.json_response(await asyncio.to_thread(lambda: checked(**arguments)))

    return web.post(f"/api/{call.__name__}", answer)
