"""The page's cards: each job's status, brought up to date with what has happened since."""

import re
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from ebll_ros.jobs.job import State, Status
from ebll_ros.nodes.client.client import Client
from ebll_ros.nodes.console.advice import split_advice
from ebll_ros.nodes.console.learner_watch import LearnerWatch
from ebll_ros.nodes.console.recording import Recording

_MOST_ENDED = 20
_DONE_SECONDS = 60
"""The card of a job that ended well stays so long after its end."""
_TO_READ_SECONDS = 300
"""One with a failure or a warning stays so long after a page has first shown its end."""
_CLAIM = re.compile(r"([Vv]ersion (\d+)) (is live|awaits promotion|is refused|stays)")
_PAST = {"is live": "was live", "awaits promotion": "was staged", "stays": "was kept"}
_SUSPENDED = "The learner has stopped. A lesson with all its frames goes on when it starts again."
_LOST = "The learner was restarted, and this lesson was lost. Teach it again."


class Cards:
    """`reword` is applied to each message and warning."""

    def __init__(
        self,
        client: Client,
        learner: LearnerWatch,
        recording: Recording,
        reword: Callable[[str], str],
    ) -> None:
        self._client = client
        self._learner = learner
        self._recording = recording
        self._reword = reword
        self._expiries: dict[str, float] = {}
        self._corrections: set[str] = set()

    def dismiss(self, job_id: str) -> None:
        """Take the card of a job that has ended off every page."""
        if any(job.job_id == job_id and self._has_ended(job) for job in self._client.jobs()):
            self._expiries[job_id] = 0

    def note_correction(self, job_id: str) -> None:
        self._corrections.add(job_id)

    def sweep(self) -> None:
        """Call this often, whether or not a page is open."""
        for job in self._client.jobs():
            if job.state == State.CANCELLED or (job.state == State.SUCCEEDED and not job.warnings):
                self._expiries.setdefault(job.job_id, time.monotonic() + _DONE_SECONDS)

    def shown(self, model: Any) -> list[dict[str, Any]]:
        """The jobs in progress and those that have lately ended, oldest first."""
        self.sweep()
        now = time.monotonic()
        jobs = self._client.jobs()
        ended = [job for job in jobs if self._has_ended(job)]
        newest = {(job.task, job.label): job for job in jobs}
        hidden = {job.job_id for job in ended[:-_MOST_ENDED]}
        for job in ended:
            has_expired = self._expiries.setdefault(job.job_id, now + _TO_READ_SECONDS) < now
            if has_expired or newest[job.task, job.label] is not job:
                hidden.add(job.job_id)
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
        advice, warnings = split_advice((*job.warnings, *self._recording.advice(job)), job.label)
        labels = [each.name for each in model.labels] if model else []
        lookalike = _lookalike(job, labels)
        if job.job_id in self._corrections:
            # It was corrected for being taken for the other label, and that label is right.
            lookalike = ""
            warnings = [each for each in warnings if not each.startswith(_looks_like(job))]
        message, *warnings = map(self._reword, (message, *warnings))
        if model:
            message, *warnings = (_as_of(model, each) for each in (message, *warnings))
        return asdict(job) | {
            "state": state,
            "ended": self._has_ended(job),
            "message": message,
            "advice": advice,
            "warnings": warnings,
            "lookalike": "" if job.label in labels else lookalike,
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


def _looks_like(job: Status) -> str:
    return f"{job.label!r} looks like "


def _lookalike(job: Status, labels: list[str]) -> str:
    """The known label that the manager took this lesson's object for, if any."""
    opening = _looks_like(job)
    rests = [each.removeprefix(opening) for each in job.warnings if each.startswith(opening)]
    for rest in rests:
        for label in labels:
            if rest.startswith(repr(label)):
                return label
    return ""
