"""How many of a replay's quick and trained versions the gate refused."""

from collections.abc import Collection

from pydantic import BaseModel

from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.client.versions import version_of
from ebll_ros.srv import ListVersions
from ebll_ros.store.entries import VersionEntry


class Refusal(BaseModel):
    version: int
    task: str
    kind: str
    reason: str


class GateSummary(BaseModel):
    quick_judged: int
    quick_refused: int
    trained_judged: int
    trained_refused: int
    refusals: list[Refusal]


class VersionLog:
    """The versions made since this was created. `update` it often: the store prunes old ones."""

    def __init__(self, ros: Connection) -> None:
        self._ros = ros
        self._made: dict[int, VersionEntry] = {}
        self._newest_before = max((each.version for each in self._list()), default=0)

    def update(self) -> None:
        self._made |= {v.version: v for v in self._list() if v.version > self._newest_before}

    def summary(self, methods: Collection[str]) -> GateSummary:
        """Of the trainings with `methods`, and not the `frozen` one that follows a refusal."""
        quick = [v for v in self._made.values() if v.kind == "quick"]
        trained = [v for v in self._made.values() if v.kind == "trained" and v.method in methods]
        return GateSummary(
            quick_judged=len(quick),
            quick_refused=sum(not each.accepted for each in quick),
            trained_judged=len(trained),
            trained_refused=sum(not each.accepted for each in trained),
            refusals=[
                Refusal(version=each.version, task=each.task, kind=each.kind, reason=each.reason)
                for each in sorted(quick + trained)
                if not each.accepted
            ],
        )

    def _list(self) -> list[VersionEntry]:
        return list(map(version_of, self._ros.call(ListVersions, "list_versions").versions))
