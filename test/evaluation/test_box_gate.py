import numpy as np
import pytest

from ebll_ros.evaluation.box_gate import (
    Compared,
    in_background_frame,
    in_earlier_frames,
    in_kept_scenes,
    in_lesson_frame,
)
from ebll_ros.evaluation.box_metrics import FoundBox
from ebll_ros.images.frame import Region
from ebll_ros.sources.scenes import TrueBox


def at(place):
    return Region(200 * place, 0, 100, 100)


def box(label, place, score=0.95, look=0):
    return FoundBox(label, at(place), score, score, np.eye(3, dtype=np.float32)[look])


def kept(before, after, later=(), **truth):
    marked = [TrueBox(label=label, box=at(place)) for label, place in truth.items()]
    return in_kept_scenes([Compared(before, after, marked, later)], 0.02)[0]


BOTTLE = box("bottle", 0)


def test_a_label_that_loses_its_only_sure_box_is_a_harm_by_whoever_takes_it():
    harm = kept([BOTTLE], [box("carton", 0), box("carton", 1)], bottle=0, carton=1)
    assert harm.problem.startswith("It no longer finds 'bottle'.")
    assert harm.blamed == ("carton",)


def test_one_doubtful_box_may_come_or_go_but_two_mistakes_are_a_harm():
    doubtful = box("bottle", 0, 0.5)
    assert kept([doubtful], [], bottle=0) is None
    assert kept([BOTTLE], [BOTTLE, box("bottle", 1, 0.5)], bottle=0) is None
    assert "2 more mistakes" in kept([doubtful], [box("bottle", 1, 0.5)], bottle=0).problem


def test_false_boxes_may_not_double_however_much_a_lesson_finds():
    found = [box(name, place) for place, name in enumerate("abcd")]
    false = [box("d", place, 0.6) for place in (5, 6, 7)]
    assert kept([], found, a=0, b=1, c=2, d=3) is None
    harm = kept([], found + false, a=0, b=1, c=2, d=3)
    assert "more than doubled" in harm.problem and harm.blamed == ("d",)


def test_an_object_that_stood_unmarked_in_a_scene_may_be_taught_later():
    cups = [box("cup", 1), box("cup", 2)]
    assert kept([BOTTLE], [BOTTLE, *cups], later={"cup"}, bottle=0) is None
    assert kept([BOTTLE], [BOTTLE, *cups], bottle=0)
    assert kept([BOTTLE], [BOTTLE, *cups], later={"cup"}, bottle=0, ball=1, jar=2)


@pytest.mark.parametrize("region", [None, at(1)])
def test_a_lesson_may_rename_its_own_object_but_not_cost_its_neighbour_a_box(region):
    before, carton = [BOTTLE, box("bottle", 1)], box("carton", 1)
    assert in_lesson_frame(Compared(before, [BOTTLE, carton]), "carton", region) is None
    harm = in_lesson_frame(Compared(before, [carton]), "carton", region)
    assert harm.problem == "'bottle', which stands beside 'carton', loses its box."


def test_a_correction_may_find_twins_but_not_put_its_name_on_something_else():
    coke = box("coke", 0)
    assert in_lesson_frame(Compared([coke], [coke, box("coke", 1)]), "coke", None) is None
    assert in_lesson_frame(Compared([coke], [coke, box("coke", 1, look=1)]), "coke", None)


def test_a_known_name_goes_to_something_quite_unlike_it_only_in_a_region():
    frame, so_far = Compared([], [box("coke", 1, look=1)]), box("coke", 0).appearance
    assert "quite different" in in_lesson_frame(frame, "coke", None, so_far).problem
    assert in_lesson_frame(frame, "coke", at(1), so_far) is None
    assert in_lesson_frame(frame, "coke", None) is None


def test_a_background_lesson_may_remove_a_false_box_but_not_a_certain_one():
    assert in_background_frame([box("fanta", 0, 0.9)]) is None
    assert "'fanta' is in view" in in_background_frame([box("fanta", 0, 0.999)]).problem


def test_an_earlier_lesson_may_show_a_later_object_once():
    def frames(*after):
        return [("bottle", Compared([BOTTLE], [BOTTLE, *after]))] * 4

    assert in_earlier_frames(frames(box("cup", 1))) is None
    assert in_earlier_frames(frames(box("cup", 1), box("cup", 2))).blamed == ("cup",)
