"""Scores a candidate on the holdout, for the gate's verdict and the version's report."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.evaluator import Evaluator, check_frames
from ebll_ros.evaluation.found_boxes import BoxFinder
from ebll_ros.evaluation.gate import ADVICE, Kind, Verdict, judge, resemblance
from ebll_ros.evaluation.holdout import trim_holdout
from ebll_ros.evaluation.outcomes import Outcome
from ebll_ros.perception.decoder import answering_tasks
from ebll_ros.progress import Progress, silent
from ebll_ros.readout.statistics import Floats
from ebll_ros.registry.box_check import BoxCheck
from ebll_ros.registry.changes import Draft
from ebll_ros.registry.merging.merge import Merged
from ebll_ros.settings.gate import GateSettings
from ebll_ros.settings.lessons import RegistrySettings
from ebll_ros.settings.serving import DecisionSettings
from ebll_ros.store.kinds import RULES
from ebll_ros.store.manifest import Manifest, Sample
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.scenes import KeptScenes
from ebll_ros.store.store import Store
from ebll_ros.store.version import Version, model_of

_MOST_FRAMES_TO_WAIT_FOR = 32

_Fresh = Collection[tuple[str, int]]
"""The checksum and the label of each frame of the new lesson."""


class Assessment(NamedTuple):
    """A candidate that is ready to commit, with the gate's verdict in its manifest.

    `outcomes` are its answers on the holdout, for its report. `unscored` counts the holdout
    frames that could not be scored in time. A task with any such frame has no outcomes.
    """

    manifest: Manifest
    model: ModelState
    outcomes: list[Outcome]
    unscored: int
    blamed: tuple[str, ...] = ()
    """After a refusal, the labels that have done the harm, where that is known."""


class _Scores(NamedTuple):
    """A model's outcomes on `samples`. `exact` is as for `Evaluator.outcomes`."""

    model: ModelState
    samples: Sequence[Sample]
    outcomes: list[Outcome]
    exact: bool


class Assessor:
    """`served` gives the settings that the classifier answers with at the moment.

    With `background_scoring`, something else keeps the holdout's features cached. If it has yet
    to finish, a change that someone is waiting for is scored on a part of the holdout.
    """

    def __init__(
        self,
        store: Store,
        evaluator: Evaluator,
        finder: BoxFinder,
        values: dict[str, Any],
        served: Callable[[], DecisionSettings],
        background_scoring: bool,
    ) -> None:
        self._blobs = store.blobs
        self._evaluator = evaluator
        self._finder = finder
        self._scenes = KeptScenes(store)
        self._served = served
        self._gate = GateSettings.pick(values)
        self._holdout_limit = RegistrySettings.pick(values).holdout_limit
        self._background_scoring = background_scoring

    def assess(
        self, draft: Draft, base: Version | None, progress: Progress, is_rebuilt: bool = False
    ) -> Assessment:
        """`base` is the version that the draft builds on, if there is one.

        `is_rebuilt` says that the draft was scored before, on top of an older version.
        """
        manifest = draft.manifest
        origin = draft.manifest.origin
        rules = RULES[origin.kind]
        model = model_of(manifest, self._blobs)
        is_hurried = rules.hurried and self._background_scoring

        holdout = trim_holdout(manifest.holdout, self._holdout_limit)
        # The same frames may have been held out before, under another label.
        lesson = draft.lesson
        fresh = (
            set(zip((x.image for x in lesson.frames), lesson.labels, strict=True))
            if lesson
            else set()
        )
        scored: Sequence[Sample] = holdout
        to_read: Sequence[Sample] = holdout
        if is_hurried:
            scored, to_read = self._choose_frames(model, holdout, fresh)
        damaged, unreadable = check_frames(self._blobs, to_read)
        holdout = tuple(each for each in holdout if each.image not in damaged)
        scored = [each for each in scored if each.image not in damaged | unreadable]
        unscored = len(holdout) - len(scored)

        # Old frames are not run again for a new locator if someone waits, or it might never end.
        exact = not (is_hurried or is_rebuilt)
        outcomes = self._evaluator.outcomes(
            model, self._all_labels(), scored, model.catalog, progress, exact
        )
        verdict = Verdict(origin.accepted, origin.reason)
        if rules.gate and draft.merged:
            verdict = self._judge_merge(verdict, draft.merged, model, holdout, progress)
        elif rules.gate and base:
            scores = _Scores(model, scored, outcomes, exact)
            verdict = self._judge(base.model, scores, fresh, rules.gate, progress)
            remark = f"{unscored} holdout frames were not compared." if unscored else ""
            reason = " ".join(filter(None, [origin.reason, verdict.reason, remark]))
            verdict = verdict._replace(reason=reason)
        if rules.gate and base and verdict.accepted and self._gate.gate_tolerance < 1:
            earlier = [] if is_hurried else [each for each in scored if not _is_in(fresh, each)]
            # A rebuilt draft keeps the lock for these few pictures, or it might never be committed.
            searching = silent if is_rebuilt else progress
            verdict = self._judge_boxes(verdict, draft, model, base, earlier, searching)
        origin = origin.model_copy(update={"accepted": verdict.accepted, "reason": verdict.reason})

        # Half a task would put a false figure into the report's history.
        incomplete = {each.task for each in set(holdout).difference(scored)}
        complete = [
            outcome
            for outcome, sample in zip(outcomes, scored, strict=True)
            if sample.task not in incomplete
        ]
        manifest = manifest.model_copy(update={"origin": origin, "holdout": holdout})
        return Assessment(manifest, model, complete, unscored, verdict.blamed)

    def _all_labels(self) -> DecisionSettings:
        """The classifier's strictness, with none of its settings that narrow the answers."""
        return DecisionSettings(strictness=self._served().strictness)

    def _judge_boxes(
        self,
        verdict: Verdict,
        draft: Draft,
        model: ModelState,
        base: Version,
        earlier: Sequence[Sample],
        progress: Progress,
    ) -> Verdict:
        """`verdict` is on the holdout's answers. `earlier` frames of that are searched too."""
        kind, strictness = RULES[draft.manifest.origin.kind].gate, self._served().strictness
        assert kind
        before = self._finder.of(base.manifest, base.model, strictness, progress)
        after = self._finder.of(draft.manifest, model, strictness, progress)

        def appearance_of(label: int) -> Floats | None:
            decoder = self._evaluator.decoder(base.model, self._all_labels())
            return decoder.judge.similarity.direction_of(label)

        check = BoxCheck(base.model, model, before, after, appearance_of)
        harm, remarks = check.kept_scenes(self._scenes, self._gate.gate_tolerance)
        if draft.lesson:
            harm = harm or check.lesson(draft.lesson)
        harm = harm or check.earlier_lessons(self._blobs, earlier)
        if harm:
            return Verdict(False, f"{harm.problem} {harm.advice or ADVICE[kind]}", harm.blamed)
        return Verdict(True, " ".join([verdict.reason, *remarks]))

    def _judge(
        self,
        base: ModelState,
        scores: _Scores,
        fresh: _Fresh,
        kind: Kind,
        progress: Progress,
    ) -> Verdict:
        """The gate compares the candidate with `base`, on the same frames."""
        model = scores.model
        samples = scores.samples
        before = self._evaluator.outcomes(
            base, self._all_labels(), samples, model.catalog, progress, scores.exact
        )
        frames = [each.image for each in samples]
        features_before = self._evaluator.features(base, self._blobs, frames)
        features_after = self._evaluator.features(model, self._blobs, frames)
        correlation = resemblance(features_before, features_after, model)
        is_fresh = [_is_in(fresh, each) for each in samples]
        verdict = judge(before, scores.outcomes, is_fresh, kind, self._gate, correlation)
        if not verdict.accepted:
            return verdict
        return self._judge_heads(base, model, samples, fresh, kind) or verdict

    def _judge_merge(
        self,
        so_far: Verdict,
        merged: Merged,
        union: ModelState,
        holdout: Sequence[Sample],
        progress: Progress,
    ) -> Verdict:
        """The gate compares the union with each of the two models, on that one's own holdout."""
        theirs = set(merged.their_holdout)
        sides = (
            ("This", merged.ours, [each for each in holdout if each not in theirs]),
            ("The other", merged.theirs, [each for each in holdout if each in theirs]),
        )
        settings = self._all_labels()
        catalog = union.catalog
        for whose, model, samples in sides:
            if not model.catalog.labels:
                continue
            before = self._evaluator.outcomes(model, settings, samples, catalog, progress)
            after = self._evaluator.outcomes(union, settings, samples, catalog, progress)
            added = set(catalog.labels.values()) - set(model.catalog.labels.values())
            verdict = judge(before, after, [False] * len(samples), "merge", self._gate, added=added)
            reason = f"{so_far.reason} {whose} store's holdout: {verdict.reason}"
            so_far = Verdict(so_far.accepted and verdict.accepted, reason)
        return so_far

    def _choose_frames(
        self, model: ModelState, holdout: Sequence[Sample], fresh: _Fresh
    ) -> tuple[Sequence[Sample], Sequence[Sample]]:
        """The frames to score in a hurry, and those of them whose files are to be read."""
        missing = [
            each
            for each in holdout
            if not _is_in(fresh, each) and not self._evaluator.is_cached(model, each.image)
        ]
        # A lesson is likeliest to harm the labels whose means lie nearest to its own.
        labels = model.statistics.labels
        means = model.statistics.means
        taught = np.isin(labels, [each.label for each in holdout if _is_in(fresh, each)])
        if len(missing) > _MOST_FRAMES_TO_WAIT_FOR and taught.any():
            distances = np.min([np.linalg.norm(means - x, axis=1) for x in means[taught]], axis=0)
            distance = dict(zip(labels.tolist(), distances.tolist(), strict=True))
            missing.sort(key=lambda each: distance.get(each.label, np.inf))
        skipped = set(missing[_MOST_FRAMES_TO_WAIT_FOR:])
        scored = [each for each in holdout if each not in skipped]
        return scored, missing[:_MOST_FRAMES_TO_WAIT_FOR]

    def _judge_heads(
        self,
        base: ModelState,
        model: ModelState,
        samples: Sequence[Sample],
        fresh: _Fresh,
        kind: Kind,
    ) -> Verdict | None:
        """The refusal, if `task` or `pick_task` is set and the heads that answer have got worse."""
        served = self._served()
        try:
            tasks_before = answering_tasks(base, served)
            tasks = answering_tasks(model, served)
        except EbllError:
            # The base version cannot answer with these settings, so there is nothing to lose.
            return None
        if not tasks:
            return None
        labels = {label for task in tasks for label in model.catalog.tasks[task].labels}
        samples = [x for x in samples if x.label in labels or x.label not in model.catalog.labels]
        before = self._evaluator.outcomes(base, served, samples, model.catalog)
        after = self._evaluator.outcomes(model, served, samples, model.catalog)
        is_fresh = [_is_in(fresh, each) for each in samples]
        verdict = judge(before, after, is_fresh, kind, self._gate, adds_head=tasks != tasks_before)
        setting = f"task {served.task!r}" if served.task else "pick_task"
        reason = f"The classifier answers with {setting}. {verdict.reason}"
        return None if verdict.accepted else verdict._replace(reason=reason)


def _is_in(fresh: _Fresh, sample: Sample) -> bool:
    return (sample.image, sample.label) in fresh
