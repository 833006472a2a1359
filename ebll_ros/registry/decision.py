"""What the registry answers, to whoever asked for a change."""

from typing import NamedTuple

from ebll_ros.errors import EbllError
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.rollout import Rollout


class Decision(NamedTuple):
    """What became of a candidate."""

    version: int
    accepted: bool
    live: bool
    reason: str
    warnings: tuple[str, ...] = ()

    def outcome(self) -> str:
        """For whoever asked for a change. It raises if the gate refused that."""
        if not self.accepted:
            raise EbllError(self.describe())
        return self.reason + ("" if self.live else f" Version {self.version} awaits promotion.")

    def describe(self) -> str:
        """For a job's status."""
        if not self.accepted:
            return f"Version {self.version} is refused. {self.reason}"
        fate = "is live" if self.live else "awaits promotion"
        return f"Version {self.version} {fate}. {self.reason}"


def decision_on(manifest: Manifest, rollout: Rollout, warnings: tuple[str, ...] = ()) -> Decision:
    """A version counts as live once it has served, even if a later one has followed at once."""
    live = manifest.number in (rollout.live, *rollout.earlier)
    origin = manifest.origin
    return Decision(manifest.number, origin.accepted, live, origin.reason, warnings)
