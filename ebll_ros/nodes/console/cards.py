"""The page's cards: each job's status, brought up to date with what has happened since."""

import re
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from ebll_ros.jobs.job import State, Status
from ebll_ros.nodes.client.client import Client
from ebll_ros.nodes.console.learner_watch import LearnerWatch

_MOST_ENDED = 20
_CLAIM = re.compile(r"([Vv]ersion (\d+)) (is live|awaits promotion|is refused|stays)")
_PAST = {"is live": "was live", "awaits promotion": "was staged", "stays": "was kept"}
_SUSPENDED = "The learner has stopped. A lesson with all its frames goes on when it starts again."
_LOST = "The learner was restarted, and this lesson was lost. Teach it again."


class Cards:
    """`reword` is applied to each message and warning."""

    def __init__(self, client: Client, learner: LearnerWatch, reword: Callable[[str], str]) -> None:
        self._client = client
        self._learner = learner
        self._reword = reword
        self._dismissed: set[str] = set()

    def dismiss(self, job_id: str) -> None:
        """Take the card of a job that has ended off every page."""
        self._dismissed |= {job.job_id for job in self._client.jobs() if job.job_id == job_id}

    def shown(self, model: Any) -> list[dict[str, Any]]:
        """The jobs in progress and the latest that have ended, oldest first."""
        jobs = self._client.jobs()
        ended = [job.job_id for job in jobs if self._has_ended(job)]
        hidden = {*ended[:-_MOST_ENDED], *self._dismissed.intersection(ended)}
        return [self._card(job, model) for job in jobs if job.job_id not in hidden]

    def _has_ended(self, job: Status) -> bool:
        return job.ended or self._learner.has_lost(job)

    def _card(self, job: Status, model: Any) -> dict[str, Any]:
        state = job.state.name
        message = job.message
        if self._learner.has_lost(job):
            state = State.FAILED.name
            message = _LOST
        elif not (job.ended or self._learner.runs()):
            state = "INTERRUPTED"
            message = _SUSPENDED
        elif self._client.paused() and job.state in (State.QUEUED, State.TRAINING):
            # The job itself says so only when its training next reports.
            state = State.PAUSED.name
        elif not self._client.paused() and job.state == State.PAUSED:
            state = State.TRAINING.name
        message, *warnings = (_as_of(model, self._reword(x)) for x in (message, *job.warnings))
        labels = [each.name for each in model.labels]
        return asdict(job) | {
            "state": state,
            "ended": self._has_ended(job),
            "message": message,
            "warnings": warnings,
            "lookalike": _lookalike(job, labels),
            "label_is_known": job.label in labels,
        }


def _as_of(model: Any, text: str) -> str:
    """A job's `text` about versions was true when it was written. Make it true of `model`."""

    def now(claim: re.Match[str]) -> str:
        subject = claim[1]
        number = int(claim[2])
        fate = claim[3]
        if number == model.version:
            return f"{subject} {'stays' if fate == 'stays' else 'is live'}"
        is_staged = number == model.staged_version and fate != "is live"
        # The job may hear of a new version before the console does.
        is_news = number > model.newest.version
        return f"{subject} {fate if is_staged or is_news else _PAST.get(fate, fate)}"

    return _CLAIM.sub(now, text)


def _lookalike(job: Status, labels: list[str]) -> str:
    """The known label that the manager took this lesson's object for, if any."""
    opening = f"{job.label!r} looks like "
    rests = [each.removeprefix(opening) for each in job.warnings if each.startswith(opening)]
    for rest in rests:
        for label in labels:
            if rest.startswith(repr(label)):
                return label
    return ""
