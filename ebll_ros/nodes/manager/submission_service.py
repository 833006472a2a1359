"""The service `submit_candidate`, through which the learner asks for a job's versions."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from ebll_ros.errors import EbllError
from ebll_ros.limits import MAX_QUEUED_JOBS
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.failures import failure_word
from ebll_ros.nodes.common.messages import version_message
from ebll_ros.nodes.common.threaded import Pool
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.srv import SubmitCandidate
from ebll_ros.store.files import StoreError
from ebll_ros.store.spool import Spool

_MOST_SUBMISSIONS = 2 * MAX_QUEUED_JOBS


class _Submission(NamedTuple):
    """`batch` is the job's newest when it was submitted. `work` gives a version and warnings."""

    batch: int
    work: "Future[tuple[Any, list[str]]]"


class SubmissionService:
    """The learner repeats its request while it waits. A repeat shares the first one's work.

    `using_store` is entered around each submission, and `tidy` is called after each request.
    """

    def __init__(
        self,
        node: Base,
        registry: ModelRegistry,
        using_store: Callable[[], AbstractContextManager[None]],
        tidy: Callable[[], None],
    ) -> None:
        self._node = node
        self._registry = registry
        self._store = registry.store
        self._using_store = using_store
        self._tidy = tidy
        self._submissions: dict[tuple[str, str, str], _Submission] = {}
        # Each job's candidate gets a thread of its own, so that none waits for another's scoring.
        self._pool = Pool(_MOST_SUBMISSIONS, "submission")
        node.serve_async(SubmitCandidate, "submit_candidate", self._respond)

    async def _respond(self, request: Any, response: Any) -> None:
        try:
            response.version, response.warnings = await self._node.result_of(self._work(request))
        except StoreError as error:
            response.warnings = [failure_word(error)]
            raise
        finally:
            self._drop_finished()
            self._tidy()

    def _work(self, request: Any) -> "Future[tuple[Any, list[str]]]":
        key = request.store_id, request.job_id, request.method
        batches = Spool(self._store, request.job_id).batches() if request.job_id.isalnum() else []
        # Each batch of an open task gets a quick version of its own.
        batch = max(batches, default=0)
        known = self._submissions.pop(key, None)
        is_running = known and known.batch == batch and not known.work.done()
        # With no batch, the job had its response and ended while this repeat was on its way.
        if not known or (batches and not is_running):
            known = _Submission(batch, self._pool.submit(self._submit, request))
        self._submissions[key] = known
        return known.work

    def _drop_finished(self) -> None:
        """Keep the latest responses. A failure would keep its versions open, by its traceback."""
        latest = list(self._submissions)[-_MOST_SUBMISSIONS:]
        for key, (_, work) in list(self._submissions.items()):
            if work.done() and (work.exception() or key not in latest):
                del self._submissions[key]

    def _submit(self, request: Any) -> tuple[Any, list[str]]:
        with self._using_store():
            if request.store_id != self._store.id:
                raise EbllError(f"The manager keeps {self._store.path}, which is another store.")
            decision = self._registry.submit(request.job_id, request.method)
            entry = version_message(self._store.version(decision.version).manifest, 0)
            entry.live = decision.live
            return entry, list(decision.warnings)
