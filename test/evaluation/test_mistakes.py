import pytest

from ebll_ros.evaluation.gate import judge
from ebll_ros.evaluation.holdout import trim_holdout
from ebll_ros.evaluation.mistakes import Answered, with_mistakes
from ebll_ros.evaluation.outcomes import Outcome
from ebll_ros.evaluation.reports import wording
from ebll_ros.evaluation.reports.html_page import to_html
from ebll_ros.evaluation.reports.report import build_report
from ebll_ros.images.frame import ELSEWHERE
from ebll_ros.perception.decoder import Answer, Guess
from ebll_ros.settings.gate import GateSettings
from ebll_ros.store.manifest import Sample

AT_HOME = [Outcome("desk", "mug", "mug", True)] * 20


def frame(source, label, guess, familiarity):
    return Answered(source, label, Answer([Guess(1, guess, 0.9)], familiarity >= 0.5, familiarity))


FRAMES = [
    frame("right.jpg", "mug", "mug", 0.95),
    frame("faint.jpg", "mug", "mug", 0.6),
    frame("<missed>.jpg", "mug", "mug", 0.1),
    frame("empty.jpg", "", "mug", 0.2),
    *(frame(f"vase{i}.jpg", "vase", "mug", x) for i, x in enumerate((0.9, 0.7, 0.3))),
]


def report(false_names):
    return with_mistakes(build_report(AT_HOME, ["desk"], 3, "photos"), FRAMES, {"mug"}, false_names)


def test_strangers_are_counted_and_wrong_files_listed():
    found = report(0.05)
    assert (found.strangers.frames, found.strangers.named) == (3, 2)
    assert [each.source for each in found.mistakes] == ["<missed>.jpg", "vase0.jpg", "vase1.jpg"]
    assert "&lt;missed&gt;.jpg" in to_html(found)


@pytest.mark.parametrize(
    ("false_names", "strictness", "named"),
    [(0, 0.901, 1 / 3), (0.25, 0.701, 1 / 3), (0.5, 0.301, 2 / 3), (1, 0, 1)],
)
def test_the_lowest_strictness_that_meets_the_wish_is_suggested(false_names, strictness, named):
    suggestion = report(false_names).suggestion
    assert (suggestion.strictness, suggestion.named_rightly) == pytest.approx((strictness, named))


def elsewhere(known):
    return [Outcome("desk", "mug", "mug", i < known, (ELSEWHERE,)) for i in range(20)]


def test_new_places_have_a_figure_of_their_own_in_which_unknown_is_wrong():
    found = build_report(AT_HOME + elsewhere(15), ["desk"], 3, "holdout")
    assert (found.accuracy, found.count, found.new_places.accuracy) == (1, 20, 0.75)
    assert (found.new_places.accuracy, found.new_places.count) == (0.75, 20)
    assert "75" not in wording.summary(found) and "cannot know" in wording.summary(found)


def test_the_gate_refuses_a_version_that_is_only_right_at_home():
    def verdict(known):
        live, candidate = AT_HOME + elsewhere(20), AT_HOME + elsewhere(known)
        return judge(live, candidate, [False] * 40, "trained", GateSettings())

    assert verdict(19).accepted
    assert not verdict(5).accepted
    assert "Worse on objects pasted elsewhere, 5 of 20" in verdict(5).reason


def test_a_full_holdout_drops_pasted_pictures_before_its_last_real_ones():
    conditions = [()] * 5 + [(ELSEWHERE,)] * 3
    samples = [Sample(image="0" * 64, task=1, label=1, condition=each) for each in conditions]
    for limit, pasted in ((3, 0), (4, 1), (8, 3)):
        assert sum(bool(each.condition) for each in trim_holdout(samples, limit)) == pasted
