"""Scores a candidate on the holdout, for the gate's verdict and the version's report."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.evaluator import Evaluator, check_frames
from ebll_ros.evaluation.gate import Kind, Verdict, judge, resemblance
from ebll_ros.evaluation.holdout import trim_holdout
from ebll_ros.evaluation.outcomes import Outcome
from ebll_ros.perception.decoder import answering_tasks
from ebll_ros.progress import Progress
from ebll_ros.registry.merging import Merged
from ebll_ros.settings.gate import GateSettings
from ebll_ros.settings.lessons import RegistrySettings
from ebll_ros.settings.serving import DecisionSettings
from ebll_ros.store.manifest import Manifest, Sample
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.version import model_of

_MOST_FRAMES_TO_WAIT_FOR = 32
_UNHURRIED = ("trained", "import", "merge")


class Assessment(NamedTuple):
    """A candidate that is ready to commit, with the gate's verdict in its manifest.

    `outcomes` are its answers on the holdout, for its report. `unscored` counts the holdout
    frames that could not be scored in time. A task with any such frame has no outcomes.
    """

    manifest: Manifest
    outcomes: list[Outcome]
    unscored: int


class Assessor:
    """`served` gives the settings that the classifier answers with at the moment.

    With `background_scoring`, something else keeps the holdout's features cached. If it has yet
    to finish, a change that someone is waiting for is scored on a part of the holdout.
    """

    def __init__(
        self,
        store: Store,
        evaluator: Evaluator,
        values: dict[str, Any],
        served: Callable[[], DecisionSettings],
        background_scoring: bool,
    ) -> None:
        self._blobs, self._evaluator, self._served = store.blobs, evaluator, served
        self._gate = GateSettings.pick(values)
        self._holdout_limit = RegistrySettings.pick(values).holdout_limit
        self._background_scoring = background_scoring

    def assess(
        self,
        draft: Manifest,
        progress: Progress,
        base: ModelState | None = None,
        fresh: Collection[str] = (),
        is_rebuilt: bool = False,
    ) -> Assessment:
        """The gate compares the draft with `base`, if given. `fresh` are the lesson's frames.

        `is_rebuilt` says that the draft was scored before, on top of an older version.
        """
        model, served = model_of(draft, self._blobs), self._served()
        holdout = trim_holdout(draft.holdout, self._holdout_limit)
        scored, to_read = self._choose_frames(draft, model, holdout, fresh)
        damaged, unreadable = check_frames(self._blobs, to_read)
        holdout = tuple(each for each in holdout if each.image not in damaged)
        scored = [each for each in scored if each.image not in damaged | unreadable]

        all_labels = DecisionSettings(strictness=served.strictness)
        # Old frames are not run again for a new locator if someone waits, or it might never end.
        exact = draft.origin.kind in _UNHURRIED or not self._background_scoring
        score = partial(
            self._evaluator.outcomes,
            settings=all_labels,
            samples=scored,
            catalog=draft.catalog,
            progress=progress,
            exact=exact and not is_rebuilt,
        )
        outcomes = score(model)
        origin, unscored = draft.origin, len(holdout) - len(scored)
        if base:
            kind: Kind = "quick" if origin.kind == "quick" else "trained"
            before = score(base)
            frames = [each.image for each in scored]
            features = [self._evaluator.features(x, self._blobs, frames) for x in (base, model)]
            correlation = resemblance(features[0], features[1], model)
            is_fresh = [frame in fresh for frame in frames]
            accepted, reason = judge(before, outcomes, is_fresh, kind, self._gate, correlation)
            if accepted and (
                refusal := self._judge_heads(base, model, scored, fresh, kind, served)
            ):
                accepted, reason = refusal
            if unscored:
                reason += f" {unscored} holdout frames were not compared."
            origin = origin.model_copy(update={"accepted": accepted, "reason": reason})

        # Half a task would put a false figure into the report's history.
        incomplete = {each.task for each in set(holdout).difference(scored)}
        complete = [
            x for x, each in zip(outcomes, scored, strict=True) if each.task not in incomplete
        ]
        manifest = draft.model_copy(update={"origin": origin, "holdout": holdout})
        return Assessment(manifest, complete, unscored)

    def assess_merge(self, merged: Merged, progress: Progress) -> Assessment:
        """The gate compares the union with each of the two models, on that one's own holdout."""
        assessment = self.assess(merged.draft, progress)
        draft, theirs = assessment.manifest, set(merged.their_holdout)
        union, origin = model_of(draft, self._blobs), draft.origin
        settings = DecisionSettings(strictness=self._served().strictness)
        for whose, model in (("This", merged.ours), ("The other", merged.theirs)):
            if not model.catalog.labels:
                continue
            samples = [x for x in draft.holdout if (x in theirs) == (model is merged.theirs)]
            before, after = (
                self._evaluator.outcomes(each, settings, samples, draft.catalog, progress)
                for each in (model, union)
            )
            added = {*draft.catalog.labels.values()} - {*model.catalog.labels.values()}
            verdict = judge(before, after, [False] * len(samples), "merge", self._gate, added=added)
            reason = f"{origin.reason} {whose} store's holdout: {verdict.reason}"
            accepted = origin.accepted and verdict.accepted
            origin = origin.model_copy(update={"accepted": accepted, "reason": reason})
        return assessment._replace(manifest=draft.model_copy(update={"origin": origin}))

    def _choose_frames(
        self, draft: Manifest, model: ModelState, holdout: Sequence[Sample], fresh: Collection[str]
    ) -> tuple[Sequence[Sample], Sequence[Sample]]:
        """The frames to score, and those of them whose files are to be read."""
        if not self._background_scoring or draft.origin.kind in _UNHURRIED:
            return holdout, holdout
        missing = [
            each
            for each in holdout
            if each.image not in fresh and not self._evaluator.is_cached(model, each.image)
        ]
        # A lesson is likeliest to harm the labels whose means lie nearest to its own.
        labels, means = model.statistics.labels, model.statistics.means
        taught = np.isin(labels, [each.label for each in holdout if each.image in fresh])
        if len(missing) > _MOST_FRAMES_TO_WAIT_FOR and taught.any():
            distances = np.min([np.linalg.norm(means - x, axis=1) for x in means[taught]], axis=0)
            distance = dict(zip(labels.tolist(), distances.tolist(), strict=True))
            missing.sort(key=lambda each: distance.get(each.label, np.inf))
        skipped = set(missing[_MOST_FRAMES_TO_WAIT_FOR:])
        return [each for each in holdout if each not in skipped], missing[:_MOST_FRAMES_TO_WAIT_FOR]

    def _judge_heads(
        self,
        base: ModelState,
        model: ModelState,
        samples: Sequence[Sample],
        fresh: Collection[str],
        kind: Kind,
        served: DecisionSettings,
    ) -> Verdict | None:
        """The refusal, if `task` or `pick_task` is set and the heads that answer have got worse."""
        try:
            tasks_before, tasks = answering_tasks(base, served), answering_tasks(model, served)
        except EbllError:
            # The base version cannot answer with these settings, so there is nothing to lose.
            return None
        if not tasks:
            return None
        labels = {label for task in tasks for label in model.catalog.tasks[task].labels}
        samples = [x for x in samples if x.label in labels or x.label not in model.catalog.labels]
        before, after = (
            self._evaluator.outcomes(each, served, samples, model.catalog) for each in (base, model)
        )
        is_fresh = [each.image in fresh for each in samples]
        verdict = judge(before, after, is_fresh, kind, self._gate, adds_head=tasks != tasks_before)
        setting = f"task {served.task!r}" if served.task else "pick_task"
        reason = f"The classifier answers with {setting}. {verdict.reason}"
        return None if verdict.accepted else Verdict(False, reason)
