"""Who is to serve which version. Every change of that is one of the methods here."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from ebll_ros.store.files import Record
from ebll_ros.store.kinds import Rules

R = TypeVar("R", bound="Rollout")

_MOST_EARLIER = 1000


class Rollout(Record):
    """A value: each method returns a changed copy. It is stored as a part of the `Pointer`.

    - `live` is the version that the classifier serves, and every robot that is not a canary.
    - `staged` is the version that the next one builds on. If it is ahead of `live`, it awaits
      promotion.
    - `canary` is the version that was given to the canaries and has not been promoted, or 0. It
      stays when the canaries go, since that is no promotion.
    - `canaries` are the names of those robots.
    - `earlier` lists the versions that were live before, oldest first, for rollbacks.
    - `swaps` counts the changes of `live`.
    - `rollbacks` counts the changes that cancel jobs. A job that began before one is out of date.
    - `spared` are the jobs that go on despite the last of those, since it kept their quick lessons.
    - `manual` says that the store's manager last ran with `promotion: manual`.
    """

    live: int = 0
    staged: int = 0
    canary: int = 0
    canaries: tuple[str, ...] = ()
    earlier: tuple[int, ...] = ()
    swaps: int = 0
    rollbacks: int = 0
    spared: tuple[str, ...] = ()
    manual: bool = False

    @property
    def for_canaries(self) -> int:
        """The version that is released to the canaries. All other robots get `live`."""
        return self.canary if self.canaries and self.canary else self.live

    def has_cancelled(self, job: str, rollbacks: int) -> bool:
        """Whether a job that began at this count of `rollbacks` must end."""
        return rollbacks != self.rollbacks and job not in self.spared

    def with_new(self: R, number: int, rules: Rules, manual: bool | None) -> R:
        """After a version is accepted. `manual` is the setting `promotion: manual`.

        Where nobody has chosen, it is the manager's last choice, and what is staged stays so.
        """
        if manual is None:
            manual = self.manual or self.staged != self.live
        after = self._cancelling_jobs(()) if rules.cancels_jobs else self
        after = after.model_copy(update={"staged": number})
        if self._must_wait(rules, manual):
            return after.with_canaries(self.canaries)
        return after.with_live(number)

    def _must_wait(self, rules: Rules, manual: bool) -> bool:
        if not self.live:
            return False
        if self.staged != self.live:
            # It builds on the staged version, so it would take that one live along with it.
            return manual or bool(self.canary)
        if self.canaries and rules.canaries_first:
            return True
        return manual and rules.needs_promotion

    def with_canaries(self: R, robots: tuple[str, ...]) -> R:
        """These robots get the staged version."""
        awaits_promotion = self.staged != self.live
        canary = self.staged if robots and awaits_promotion else self.canary
        return self.model_copy(update={"canaries": robots, "canary": canary})

    def with_live(self: R, number: int) -> R:
        """After a promotion of the staged version, or of one that it builds on.

        Versions above `number` leave `earlier`, so that a second rollback goes further back.
        """
        if number == self.live:
            return self
        earlier = [old for old in (*self.earlier, self.live) if 0 < old < number]
        changes = {
            "live": number,
            "canary": self.canary if self.canary > number else 0,
            "earlier": tuple(earlier[-_MOST_EARLIER:]),
            "swaps": self.swaps + 1,
        }
        return self.model_copy(update=changes)

    def with_only(self: R, number: int) -> R:
        """Everyone serves this version, and none awaits promotion."""
        return self.with_live(number).model_copy(update={"staged": number, "canary": 0})

    def rolled_back_to(self: R, number: int, quick_lessons: Iterable[str] = ()) -> R:
        """The staged version is dropped, for an older one or one that the gate refused.

        A training replaces its job's quick lesson, so only the jobs of this version's go on.
        """
        return self.with_only(number)._cancelling_jobs(quick_lessons)

    def _cancelling_jobs(self: R, spared: Iterable[str]) -> R:
        return self.model_copy(update={"rollbacks": self.rollbacks + 1, "spared": tuple(spared)})


def is_on_the_way(number: int, staged: int, parents: Mapping[int, int]) -> bool:
    """Whether the staged version is this one, or builds on it."""
    while staged > number:
        staged = parents.get(staged, 0)
    return staged == number
