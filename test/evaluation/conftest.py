import pytest

from ebll_ros.evaluation.outcomes import Outcome
from ebll_ros.evaluation.reports.report import build_report
from ebll_ros.images.frame import Level


@pytest.fixture
def awkward_names():
    return ["<b>cup</b>", "[red]x", "$x$", "=1+1", ":smile:", '"><img src=x>', "{{7*7}}", "茶碗"]


@pytest.fixture
def awkward_report(awkward_names):
    """Each name is a task, a label, a factor and a level. Half of each task's frames are right."""
    outcomes = [
        Outcome(name, name, guess, True, (Level(name, name), Level("clutter", "1")))
        for name in awkward_names
        for guess in (name, "bowl")
    ]
    outcomes.append(Outcome("$x$", "$x$", "bowl", True, (Level("pixel", "3", "simulated"),)))
    first = build_report(outcomes[::2], awkward_names, 1, "<i>photos</i>")
    return build_report(outcomes, awkward_names, 2, "<i>photos</i>", first)
