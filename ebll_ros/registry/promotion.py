"""Changes the rollout without making a version: promotion, rollback and the choice of canaries."""

from contextlib import suppress

from ebll_ros.errors import EbllError
from ebll_ros.registry.decision import Decision
from ebll_ros.registry.shared_writer import SharedWriter
from ebll_ros.store.catalog import listed
from ebll_ros.store.files import StoreError
from ebll_ros.store.history import with_history
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.rollout import Rollout, is_on_the_way
from ebll_ros.store.spool import spools


class Promoter:
    def __init__(self, shared: SharedWriter) -> None:
        self._shared = shared
        self._store = shared.store

    def promote(self, number: int) -> Decision:
        """Make any version live, even one that the gate refused. 0 is the staged one."""
        with self._shared.lock:
            pointer = self._shared.pointer
            version = self._store.version(number or pointer.staged)
            if version.number == pointer.live == pointer.staged:
                raise EbllError(f"Version {pointer.live} is live already, and none is staged.")
            version.verify()
            self._shared.prepare(version.number)
            reason = f"Version {version.number} is live."
            if self._awaits_promotion(version.number):
                after = pointer.with_live(version.number)
            else:
                reason += self._what_is_lost(version.manifest)
                after = pointer.rolled_back_to(version.number, self._spared_by(version.manifest))
            self._shared.move_pointer(after)
        return Decision(version.number, accepted=True, live=True, reason=reason)

    def rollback(self, number: int) -> Decision:
        """The same as `promote`, except that 0 is the version that was live before."""
        with self._shared.lock:
            earlier = set(self._shared.pointer.earlier) & set(self._store.numbers())
            if not (number or earlier):
                raise EbllError("There is no earlier version to roll back to.")
            return self.promote(number or max(earlier))

    def set_canaries(self, robots: tuple[str, ...]) -> Rollout:
        with self._shared.lock:
            after = self._shared.pointer.with_canaries(robots)
            if after != self._shared.pointer:
                self._shared.move_pointer(after)
            return after

    def set_manual(self, manual: bool) -> None:
        with self._shared.lock:
            if manual != self._shared.pointer.manual:
                self._shared.move_pointer(
                    self._shared.pointer.model_copy(update={"manual": manual})
                )

    def _awaits_promotion(self, number: int) -> bool:
        """Whether a version lies on the line of parents from the staged one to the live one."""
        pointer = self._shared.pointer
        if number <= pointer.live:
            return False
        parents = {manifest.number: manifest.parent for manifest in self._store.manifests()}
        return is_on_the_way(number, pointer.staged, parents)

    def _spared_by(self, chosen: Manifest) -> list[str]:
        """The jobs that can still train: `chosen` brings back no label whose frames are erased."""
        erased = set()
        with suppress(StoreError):
            erased = chosen.catalog.labels.keys() - self._shared.staged().manifest.catalog.labels
        return [
            job
            for job, lesson in chosen.lessons.items()
            if all(erased.isdisjoint(ids.values()) for ids in lesson.takes.values())
        ]

    def _what_is_lost(self, chosen: Manifest) -> str:
        """Sentences for the reply, if `chosen` takes the place of the staged version."""
        sentences = ""
        with suppress(StoreError):
            staged = self._shared.staged().manifest
            labels = staged.catalog.labels
            lost = [name for key, name in labels.items() if key not in chosen.catalog.labels]
            if lost:
                sentences += f" It lacks {listed(lost)}, from version {staged.number}."
            kept = {each.id for each in with_history(chosen, self._store.blobs).history}
            if ids := [each.id for each in staged.history if each.id not in kept]:
                sentences += f" These lessons are dropped: {listed(ids)}."
            spared = self._spared_by(chosen)
            if jobs := [x.job for x in spools(self._store) if x.job not in spared]:
                sentences += f" These jobs are cancelled: {listed(jobs)}."
        return sentences
