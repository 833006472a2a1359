import pytest

from ebll_bench.detection.metrics import ScoredScene, box_figures, calibration_error
from ebll_bench.detection.scoring import read_boxes
from ebll_ros.errors import EbllError
from ebll_ros.evaluation.box_metrics import box_f1, matches
from ebll_ros.images.frame import Region

MUG = ("mug", Region(0, 0, 100, 100))


@pytest.mark.parametrize(
    ("found", "hits"),
    [
        ([("mug", Region(0, 0, 100, 51))], 1),
        ([("mug", Region(0, 0, 100, 49))], 0),
        ([("bowl", MUG[1])], 0),
        ([MUG, MUG], 1),
    ],
)
def test_a_hit_needs_the_name_and_half_the_area_and_counts_once(found, hits):
    assert matches(found, [MUG]) == hits


def test_f1_counts_misses_and_false_boxes_over_all_frames():
    assert box_f1([([MUG], [MUG]), ([], [MUG]), ([MUG], [])]) == 0.5


def test_an_object_that_was_never_taught_is_not_missed_and_a_box_on_it_is_false():
    ball = ("ball", Region(200, 0, 100, 100))
    ignored = box_figures([ScoredScene(640, [MUG], [MUG, ball])], {"mug"})
    assert ignored == {"box_f1": 1, "box_precision": 1, "box_recall": 1}
    named = box_figures([ScoredScene(640, [MUG, ("mug", ball[1])], [MUG, ball])], {"mug"})
    assert named == {"box_f1": 2 / 3, "box_precision": 0.5, "box_recall": 1}


def test_an_object_is_small_by_its_share_of_its_own_frames_width():
    scenes = [
        ScoredScene(660, [MUG], [MUG]),
        ScoredScene(670, [MUG], [MUG]),
        ScoredScene(670, [], [MUG]),
    ]
    figures = box_figures(scenes, {"mug"})
    assert (figures["box_recall"], figures["small_box_recall"]) == (2 / 3, 0.5)


def test_there_is_no_precision_if_nothing_is_found():
    assert box_figures([ScoredScene(640, [], [MUG])], {"mug"}) == {"box_f1": 0, "box_recall": 0}


def test_calibration_error_is_the_gap_between_score_and_accuracy():
    assert calibration_error([0.75] * 4, [True, True, True, False]) == 0
    assert calibration_error([1, 1, 0.1, 0.1], [True, False, True, False]) == pytest.approx(0.45)


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"a.jpg": [{"label": "mug"}]}', "At a.jpg/0/box: Field required"), ("{\n,}", "line 2")],
)
def test_a_bad_file_of_boxes_says_where(tmp_path, text, cause):
    (path := tmp_path / "boxes.json").write_text(text)
    with pytest.raises(EbllError, match=cause):
        read_boxes(path)
