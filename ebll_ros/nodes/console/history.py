"""Labels, lessons and versions, and what going to another version would lose."""

from typing import Any

from ebll_ros.errors import EbllError
from ebll_ros.nodes.client.client import Client
from ebll_ros.nodes.client.replies import Change


class History:
    def __init__(self, client: Client) -> None:
        self._client = client

    def labels(self) -> list[dict[str, Any]]:
        return [each._asdict() for each in self._client.labels()]

    def versions(self) -> list[dict[str, Any]]:
        return [each._asdict() for each in self._client.versions()]

    def lessons(self, version: int = 0) -> list[dict[str, Any]]:
        return [each._asdict() for each in self._client.lessons(version)]

    def losses(self, version: int) -> dict[str, Any]:
        """What `version` lacks of the one that lessons build on, and the jobs in progress."""
        kept = {each.id for each in self._client.lessons(version)}
        now = self._client.lessons()
        lost = [each for each in now if each.id not in kept]
        # By today's names, which a rename may have changed since `version`.
        taught = [(each.id, x) for each in now if each.kind != "reject" for x in each.labels]
        staying = {label for lesson, label in taught if lesson in kept}
        labels = [label for _, label in taught if label not in staying]
        return {
            "labels": list(dict.fromkeys(labels)),
            "lessons": [each._asdict() for each in lost],
            "jobs": [job.label or job.task for job in self._client.jobs() if not job.ended],
        }

    def rollback(self, version: int = 0, live: int = 0) -> Change:
        """Go back to `version`, provided that `live` is still the live one. 0: whichever is."""
        self._check_live(live)
        return self._client.rollback(version)

    def promote(self, version: int = 0, live: int = 0) -> Change:
        self._check_live(live)
        return self._client.promote(version)

    def _check_live(self, live: int) -> None:
        """A dialog that was opened before another change has not named all that would be lost."""
        now = self._client.model().version
        if live not in (0, now):
            raise EbllError(f"Nothing was changed: version {now} is live now, not version {live}.")
