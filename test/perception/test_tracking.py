import numpy as np

from ebll_ros.images.frame import Region
from ebll_ros.perception.decoder import Answer, Guess
from ebll_ros.perception.detection import Detection
from ebll_ros.perception.tracking import Tracker

LABELS = {1: "mug", 2: "bowl"}


def seen(label, x, score=0.9, familiarity=0.9):
    guesses = [Guess(label, LABELS[label], score), Guess(3 - label, LABELS[3 - label], 1 - score)]
    return Detection(Region(x, 0, 100, 100), Answer(guesses, familiarity >= 0.5, familiarity))


def follow(frames, labels=LABELS, tracker=None):
    tracker = tracker or Tracker()
    results = (tracker.update(frame, i / 10, labels) for i, frame in enumerate(frames))
    return [[(each.track, each.answer.label) for each in found] for found in results]


def test_objects_that_pass_each_other_keep_their_ids():
    frames = [[seen(1, x), seen(2, 300 - x)] for x in range(0, 301, 40)]
    assert follow(frames) == [[(1, "mug"), (2, "bowl")]] * len(frames)


def test_a_long_jump_continues_a_track_only_under_the_same_name():
    assert follow([[seen(1, x)] for x in (0, 200, 500, 900)]) == [[(1, "mug")]] * 4
    assert follow([[seen(1, 0, score=1)], [seen(2, 200, score=1)]])[1] == [(2, "bowl")]


def test_one_wrong_frame_does_not_change_a_name_but_several_do():
    names = follow([[seen(1, 0)]] * 3 + [[seen(2, 0)]] * 4)
    assert names[3] == [(1, "mug")]
    assert names[-1] == [(1, "bowl")]


def test_an_id_outlasts_a_short_gap_and_not_a_long_one():
    mug = [seen(1, 0)]
    assert follow([mug, *[[]] * 5, mug])[1:] == [*[[]] * 5, [(1, "mug")]]
    assert follow([mug, *[[]] * 15, mug])[-1] == [(2, "mug")]


def test_another_thing_in_an_objects_place_gets_neither_its_id_nor_its_name():
    mug, other = np.eye(2, dtype=np.float32)
    own = [seen(1, 0)._replace(appearance=mug)]
    frames = [own, own, [seen(2, 0)._replace(appearance=other)], own]
    assert follow(frames)[1:] == [[(1, "mug")], [(2, "bowl")], [(1, "mug")]]


def test_two_of_a_kind_have_two_ids():
    assert follow([[seen(1, 0), seen(1, 120)]] * 2)[1] == [(1, "mug"), (2, "mug")]


def test_a_forgotten_label_is_not_published_from_a_track():
    tracker = Tracker()
    follow([[seen(1, 0, score=1)]] * 5, tracker=tracker)
    bowl = Detection(Region(0, 0, 100, 100), Answer([Guess(2, "bowl", 0.6)], True, 0.9))
    assert follow([[bowl]], {2: "bowl"}, tracker) == [[(2, "bowl")]]


def test_no_track_outlasts_a_long_pause_of_the_camera():
    tracker = Tracker()
    follow([[seen(1, 0)]] * 5, tracker=tracker)
    (found,) = tracker.update([seen(2, 0)], 3600, LABELS)
    assert (found.track, found.answer.label) == (2, "bowl")
