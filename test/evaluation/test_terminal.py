import io

from rich.console import Console

from ebll_ros.evaluation.outcomes import Outcome
from ebll_ros.evaluation.reports.report import build_report
from ebll_ros.evaluation.reports.terminal import print_report
from ebll_ros.images.frame import Level


def lines(report):
    text = io.StringIO()
    print_report(report, Console(file=text, width=80))
    return [" ".join(line.split()) for line in text.getvalue().splitlines()]


def test_names_stay_text(awkward_report, awkward_names):
    shown = lines(awkward_report)
    for name in awkward_names:
        assert f"{name} 50.0% (2; 9-91%) -50.0 50.0" in shown
        assert {f"{name} (given)", f"task {name}", f"{name} bowl 1 of 2"} <= set(shown)


def test_empty_cells_and_sources_are_marked(awkward_report):
    shown = lines(awkward_report)
    assert "$x$ 50.0% (2; 9-91%) not measured not measured" in shown
    assert {"pixel (simulated)", "Other tasks (7): not measured."} <= set(shown)


def test_many_levels_go_over_several_tables_in_number_order():
    outcomes = [Outcome("a", "a", "a", True, (Level("room", str(room)),)) for room in range(8, 13)]
    shown = lines(build_report(outcomes, ["a"], 1, "holdout"))
    assert {"task 8 9 10", "task 11 12"} <= set(shown)


def test_no_frames_shows_no_figure():
    text = " ".join(lines(build_report([], ["desk"], 1, "holdout")))
    assert "desk not measured" in text
    assert "0.0" not in text
