import pytest

from ebll_ros.evaluation.outcomes import Outcome
from ebll_ros.evaluation.reports.grid import full_cells, grids
from ebll_ros.evaluation.reports.report import MAX_HISTORY, Report, build_report, wilson
from ebll_ros.evaluation.reports.wording import summary
from ebll_ros.images.frame import FACTORS, Level


def frames(right, wrong, *condition, task="desk"):
    good, bad = (Outcome(task, "cup", guess, True, condition) for guess in ("cup", "mug"))
    return [good] * right + [bad] * wrong


def counts(report):
    return {
        (cell.task, cell.factor, cell.level, cell.source): (cell.correct, cell.count)
        for cell in report.cells
    }


def history(*rights):
    report = None
    for version, right in enumerate(rights, start=1):
        outcomes = [] if right is None else frames(right, 10 - right)
        report = build_report(outcomes, ["desk"], version, "holdout", report)
    return report


@pytest.mark.parametrize(
    ("correct", "count", "interval"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (5, 5, (0.5655, 1)), (0, 0, (0, 1))],
)
def test_wilson_interval(correct, count, interval):
    assert wilson(correct, count) == interval


def test_cells_count_by_task_and_level_with_users_factors():
    dim, hall = Level("illumination", "3"), Level("room", "hall")
    outcomes = frames(1, 2, dim, hall, hall) + frames(4, 0, dim, task="shelf")
    assert counts(build_report(outcomes, ["desk", "shelf"], 1, "holdout")) == {
        ("", "", "", "given"): (5, 7),
        ("", *dim): (5, 7),
        ("", *hall): (1, 3),
        ("desk", "", "", "given"): (1, 3),
        ("desk", *dim): (1, 3),
        ("desk", *hall): (1, 3),
        ("shelf", "", "", "given"): (4, 4),
        ("shelf", *dim): (4, 4),
    }


def test_sources_are_never_mixed():
    given, estimated, simulated = (
        Level("pixel", "3", source) for source in ("given", "estimated", "simulated")
    )
    outcomes = frames(2, 0, given) + frames(3, 0, estimated) + frames(0, 9, given, simulated)
    report = build_report(outcomes, ["desk"], 2, "holdout", history(10))
    assert [counts(report)[("desk", *level)] for level in (given, estimated, simulated)] == [
        (2, 2),
        (3, 3),
        (0, 9),
    ]
    assert (report.accuracy, report.count, report.confusions) == (1, 5, ())
    assert report.trends[1].forgetting == 0


def test_an_empty_cell_is_not_zero():
    report = build_report(frames(0, 2, Level("clutter", "1")), ["desk", "shelf"], 1, "holdout")
    accuracy = {(cell.task, cell.level): cell.accuracy for cell in full_cells(report)}
    assert accuracy["desk", "1"] == 0
    assert accuracy["desk", "2"] is accuracy["shelf", "1"] is accuracy["shelf", ""] is None


def test_with_no_frames_a_note_says_what_cannot_be_measured():
    report = build_report([], ["desk"], 1, "holdout")
    assert (report.accuracy, report.accepted, report.count) == (None, None, 0)
    assert "forgetting and confusions cannot be measured" in report.notes[0]


def test_frames_of_no_task_or_an_untaught_one_count_once():
    report = build_report(frames(1, 0, task="") + frames(1, 0, task="hall"), ["desk"], 1, "photos")
    assert (report.count, report.tasks) == (2, ("desk", "hall"))


def test_background_is_right_when_unknown_and_acceptance_leaves_it_out():
    answers = [("", False), ("", True), ("cup", True), ("cup", False), ("cup", True), ("mug", True)]
    outcomes = [Outcome("desk", label, "cup", known) for label, known in answers]
    report = build_report(outcomes, ["desk"], 1, "holdout")
    assert (report.accuracy, report.accepted) == (4 / 6, 2 / 3)
    assert [(each.label, each.guess, each.count, each.frames) for each in report.confusions] == [
        ("", "cup", 1, 2),
        ("mug", "cup", 1, 1),
    ]


def test_change_is_since_the_last_version_and_forgetting_since_the_best():
    trend = history(9, None, 5, 6).trends[1]
    assert trend.accuracies == (0.9, None, 0.5, 0.6)
    assert (trend.change, trend.forgetting) == (0.1, 0.3)
    assert history(9).trends[1].forgetting is None


def test_a_hard_new_task_is_not_forgetting():
    before = build_report(frames(10, 0) + frames(30, 0, task="hall"), [], 1, "holdout")
    later = frames(8, 2) + frames(30, 0, task="hall") + frames(5, 45, task="cellar")
    everything = build_report(later, [], 2, "holdout", before).trends[0]
    assert (everything.task, everything.change, everything.forgetting) == ("", -0.05, 0.05)


def test_history_is_bounded_but_remembers_the_best():
    report = history(10, *[7] * (MAX_HISTORY + 3))
    assert len(report.versions) == len(report.trends[1].accuracies) == MAX_HISTORY
    assert report.trends[1].forgetting == 0.3


def test_scoring_a_version_again_replaces_its_point():
    report = build_report(frames(7, 3), ["desk"], 2, "holdout", history(8, 10))
    assert (report.versions, report.trends[1].accuracies) == ((1, 2), (0.8, 0.7))
    assert report.trends[1].forgetting == 0.1


def test_history_on_other_frames_is_not_compared():
    report = build_report(frames(1, 9), ["desk"], 2, "photos", history(10))
    assert (report.versions, report.trends[1].change) == ((2,), None)


def test_a_report_of_100_tasks_and_1000_labels_is_small_and_survives_json():
    tasks = [f"task {number}" for number in range(100)]
    outcomes = [
        Outcome(
            tasks[label // 10],
            f"label {label}",
            f"label {label + level // 3}",
            True,
            tuple(Level(factor, str(level), "estimated") for factor in FACTORS[:3]),
        )
        for label in range(1000)
        for level in (1, 2, 3)
    ]
    report = None
    for version in range(MAX_HISTORY):
        report = build_report(outcomes[::10], tasks, version, "holdout", report)
    report = build_report(outcomes, tasks, MAX_HISTORY, "holdout", report)
    text = report.model_dump_json()
    assert len(text) < 200_000
    assert Report.model_validate_json(text) == report


def test_a_level_is_one_column_however_it_came():
    weak, estimate = Level("illumination", "weak"), Level("illumination", "3", "estimated")
    outcomes = frames(1, 1, weak, estimate) + frames(3, 0, estimate, task="hall")
    (grid,) = grids(build_report(outcomes, ["desk", "hall"], 1, "holdout"))
    assert grid.levels == {"illumination": ["1", "2", "3"]}
    dark = {task: (row[2].correct, row[2].count) for task, row in grid.rows.items()}
    assert dark == {"": (4, 5), "desk": (1, 2), "hall": (3, 3)}


def test_the_stress_test_leads_with_the_altered_frames():
    outcomes = frames(2, 0) + frames(1, 3, Level("pixel", "3", "simulated"))
    text = summary(build_report(outcomes, ["desk"], 1, "stress"))
    assert text.startswith("25.0% of 4 altered frames are right, against 100.0%")
