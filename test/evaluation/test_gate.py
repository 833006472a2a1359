import numpy as np
import pytest

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.gate import judge, resemblance
from ebll_ros.evaluation.outcomes import Outcome
from ebll_ros.images.frame import Level
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.statistics import ClassStatistics
from ebll_ros.settings.gate import GateSettings
from ebll_ros.settings.model import Architecture
from ebll_ros.store.model_state import ModelState


def frames(count, label, before, after, task="old", known=True, condition=()):
    """`count` frames of `label`, with the live version's guess and the candidate's."""
    live = Outcome(task, label, before, bool(label), condition)
    return [(live, Outcome(task, label, after, known, condition), task == "new")] * count


def verdict(rows, kind="trained", **settings):
    live, candidate, fresh = ([row[column] for row in rows] for column in range(3))
    return judge(live, candidate, fresh, kind, GateSettings(**settings))


STEADY = frames(20, "cup", "cup", "cup")


def test_with_no_frames_it_accepts_and_says_so():
    accepted, reason, _ = verdict([])
    assert accepted
    assert "unchecked" in reason


def test_a_refusal_names_the_task_the_counts_the_confusion_and_the_remedy():
    rows = frames(8, "fork", "fork", "spoon", "drawer") + frames(1, *["fork"] * 3, "drawer")
    accepted, reason, _ = verdict(STEADY + rows)
    assert not accepted
    assert reason.startswith(
        "Worse on task 'drawer', 1 of 9 frames are right (8 that were right are now wrong)."
    )
    assert "'fork' is now taken for 'spoon' (8 of 8)" in reason
    assert "fewer epochs" in reason


@pytest.mark.parametrize(
    ("lost", "won", "accepted"), [(1, 0, True), (5, 0, False), (6, 5, True), (12, 3, False)]
)
def test_a_loss_must_be_beyond_chance(lost, won, accepted):
    rows = STEADY + frames(lost, "cup", "cup", "mug") + frames(won, "cup", "mug", "cup")
    assert verdict(rows).accepted == accepted


def objects(count):
    """One object a task, with the default five holdout frames, all right in both versions."""
    return [row for i in range(count) for row in frames(5, *[f"thing {i}"] * 3, task=f"task {i}")]


WINS_ONE = frames(4, "pen", "pen", "pen", "new") + frames(1, "pen", "thing 0", "pen", "new")


@pytest.mark.parametrize("labels", [3, 50, 300])
@pytest.mark.parametrize("kind", ["quick", "trained"])
@pytest.mark.parametrize(
    "loss",
    [
        frames(5, "cup", "cup", "thing 0"),
        frames(3, "cup", "cup", "thing 0") + frames(2, "cup", "thing 0", "thing 0"),
        frames(5, "cup", "cup", "cup", known=False),
        frames(5, "cup", "cup", "thing 0", task="task 0"),
    ],
    ids=["renamed", "weak before", "unknown", "one of a task's two"],
)
def test_the_total_loss_of_one_object_is_refused(labels, kind, loss):
    accepted, reason, _ = verdict(objects(labels - 2) + loss + WINS_ONE, kind)
    assert not accepted
    assert "no longer recognises 'cup'" in reason


def test_the_total_loss_of_an_object_in_one_place_is_refused():
    rows = objects(50) + frames(5, "thing 0", "thing 0", "thing 1", task="cellar") + WINS_ONE
    assert "no longer recognises anything of task 'cellar'" in verdict(rows).reason


def test_a_new_label_may_not_take_every_frame_of_an_old_one():
    rows = frames(5, "cup", "cup", "mug") + frames(5, "mug", "cup", "mug", "new")
    accepted, reason, _ = verdict(objects(50) + rows, "quick")
    assert not accepted
    assert "rename" in reason


@pytest.mark.parametrize("labels", [3, 300])
def test_candidates_that_differ_only_by_chance_pass(labels):
    """Each frame is right nine times in ten, and the versions disagree on one frame in twenty."""
    rng, refusals = np.random.default_rng(0), 0
    cases, chances = [(1, 1), (0, 0), (1, 0), (0, 1)], [0.875, 0.075, 0.025, 0.025]
    for _ in range(40):
        rows = []
        for index, case in enumerate(rng.choice(4, 5 * labels, p=chances)):
            name = f"thing {index // 5}"
            rows += frames(1, name, *(name if ok else "other" for ok in cases[case]), task=name)
        refusals += not verdict(rows).accepted
    assert refusals <= 1


def test_a_sure_but_tiny_loss_is_tolerated():
    rows = STEADY * 100 + frames(10, "cup", "cup", "mug")
    assert verdict(rows).accepted
    assert not verdict(rows, gate_tolerance=0).accepted


@pytest.mark.parametrize(("loser", "winner"), [("old", "new"), ("new", "old")])
def test_gains_on_one_side_do_not_hide_the_collapse_of_the_other(loser, winner):
    rows = frames(10, "cup", "cup", "pen", loser) + frames(30, "pen", "cup", "pen", winner)
    assert not verdict(rows).accepted


def test_a_small_loss_may_buy_a_larger_gain():
    rows = STEADY * 10 + frames(10, "cup", "cup", "pen") + frames(30, "pen", "cup", "pen", "new")
    assert verdict(rows, "quick").accepted


def test_a_new_look_alike_may_take_frames_and_is_named():
    rows = frames(8, "cup", "cup", "mug") + frames(5, "mug", "cup", "mug", "new")
    accepted, reason, _ = verdict(STEADY + rows, "quick")
    assert accepted
    assert "'cup' is now taken for 'mug'" in reason


def test_a_known_label_taught_on_the_wrong_object_is_refused():
    rows = frames(8, "cup", "cup", "pen") + frames(5, "pen", "pen", "pen")
    accepted, reason, _ = verdict(rows + frames(5, "pen", "cup", "pen", "new"), "quick")
    assert not accepted
    assert "shows the objects that it names" in reason


@pytest.mark.parametrize(
    ("labels", "right", "accepted"), [(5, 1, False), (5, 3, True), (40, 1, True)]
)
def test_a_lesson_must_be_learned_better_than_by_guessing(labels, right, accepted):
    rows = []
    for label in range(labels):
        rows += frames(right, str(label), "", str(label), "new")
        rows += frames(5 - right, str(label), "", str((label + 1) % labels), "new")
    assert verdict(rows, "quick").accepted == accepted


def test_one_hard_label_can_always_be_taught():
    assert verdict(STEADY + frames(5, "mug", "cup", "cup", "new"), "quick").accepted


def test_right_guesses_that_turn_unknown_are_a_loss():
    accepted, reason, _ = verdict(STEADY[:1] + frames(10, "cup", "cup", "cup", known=False))
    assert not accepted
    assert "10 of 11 rightly named frames now read as unknown" in reason


def test_naming_the_background_is_a_loss():
    assert "the background is now taken for 'cup'" in verdict(frames(8, "", "cup", "cup")).reason


def test_stressed_frames_are_not_weighed():
    dim = (Level("illumination", "3", "simulated"),)
    assert verdict(STEADY + frames(20, "cup", "cup", "mug", condition=dim)).accepted


def test_a_tolerance_of_one_accepts_anything():
    rows = frames(3000, "cup", "cup", "mug") + frames(30, "pen", "pen", "pen", known=False)
    rows += frames(9, "a", "cup", "b", "new") + frames(9, "b", "cup", "a", "new")
    assert not verdict(rows, "quick").accepted
    assert verdict(rows, "quick", gate_tolerance=1).accepted


def test_many_tasks_do_not_raise_false_alarms():
    rng, refusals = np.random.default_rng(0), 0
    for _ in range(60):
        guesses = rng.choice(["cup", "mug"], size=(1000, 2), p=[0.7, 0.3]).tolist()
        rows = [frames(1, "cup", *pair, str(index % 100))[0] for index, pair in enumerate(guesses)]
        refusals += not verdict(rows).accepted
    assert refusals <= 12


def test_certainty_cannot_be_asked_for():
    with pytest.raises(EbllError, match="gate_confidence"):
        GateSettings.parse({"gate_confidence": 1})


def test_a_wrecked_last_stage_is_refused_though_every_answer_holds():
    memory = LabelMemory({PICTURE: ClassStatistics.empty(100)})
    model = ModelState(
        Architecture(backbone="toy", image_size=32), {"prior": {"early": np.array([92])}}, memory
    )
    live, noise = np.random.default_rng(0).normal(size=(2, 20, 100))
    wrecked = np.hstack([live[:, :-8], noise[:, -8:]])
    nudged = live + noise / 4
    expected = np.corrcoef(*((x - x.mean(0))[:, -8:].ravel() for x in (live, nudged)))[0, 1]
    assert resemblance(live, nudged, model) == pytest.approx(expected)
    assert resemblance(live, live * 0, model) == 0
    assert resemblance(live * 0, live * 0, model) == resemblance(live[:5], noise[:5], model) == 1

    before, after, fresh = zip(*STEADY, strict=True)
    alike = resemblance(live, wrecked, model)
    accepted, reason, _ = judge(before, after, fresh, "trained", GateSettings(), alike)
    assert not accepted
    assert "overwritten" in reason
    for lenient in (GateSettings(gate_resemblance=0), GateSettings(gate_tolerance=1)):
        assert judge(before, after, fresh, "trained", lenient, alike).accepted
