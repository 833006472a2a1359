from dataclasses import replace

import cv2
import numpy as np
import pytest
import toy

from ebll_ros.images.close_up import close_up
from ebll_ros.images.frame import Annotation, Frame, Level, MarkedObject, Region
from ebll_ros.jobs.job import Code, Request
from ebll_ros.store.spool import Spool, SpooledImages


def filmed(pictures, **options):
    frames = [Frame(each, f"camera@{n}", Annotation("cup")) for n, each in enumerate(pictures)]
    return Request("a", frames, video=True, **options)


def run(robot, request):
    job, _ = robot.scheduler.start(request)
    job.done.wait()
    return job.status


def test_the_last_frames_of_each_label_and_condition_are_held_out(robot):
    frames = [
        replace(frame, annotation=frame.annotation.with_levels((Level("room", room),)))
        for room in ("hall", "attic")
        for frame in toy.request("a", {"cup": 1}).frames
    ]
    entries = Spool(robot.store, toy.spooled(robot.store, Request("a", frames))).frames([1])
    assert [index for index, entry in enumerate(entries) if entry.held] == [8, 9, 18, 19]


def test_only_the_region_is_kept(robot):
    scene = np.zeros((100, 100, 3), np.uint8)
    scene[10:42, 20:52] = toy.picture(1)
    frames = [Frame(scene, "a.png", Annotation("cup", region=Region(20, 10, 32, 32)))] * 3
    spool = Spool(robot.store, toy.spooled(robot.store, Request("a", frames)))
    assert np.array_equal(SpooledImages(spool, spool.frames([1]))[0], toy.picture(1))


def test_a_shaken_frame_and_a_copy_are_dropped_from_a_video(robot):
    views = [toy.picture(1, view) for view in range(8)]
    status = run(robot, filmed([*views[:5], views[4], cv2.blur(views[5], (15, 15)), *views[5:]]))
    assert (status.frames_seen, status.frames_kept, status.warnings) == (10, 8, ())


@pytest.mark.parametrize(
    ("fault", "change"),
    [
        ("all alike", lambda view: toy.picture(1)),
        ("dark", lambda view: view // 8),
        ("blurred", lambda view: cv2.GaussianBlur(view, (0, 0), 8)),
    ],
)
def test_what_spoils_a_lesson_is_named_and_the_lesson_is_still_learned(robot, fault, change):
    status = run(robot, filmed(change(toy.picture(1, view)) for view in range(30)))
    assert status.quick_version and any(fault in warning for warning in status.warnings)


def test_collection_ends_at_the_count_and_says_if_the_source_ends_first(robot):
    assert robot.teach("a", {"cup": 1}, wanted=6).frames_seen == 6
    assert "Only 10 of the 12" in robot.teach("b", {"pen": 3}, wanted=12).warnings[0]


def test_a_label_with_too_few_frames_is_left_out_and_named(robot):
    frames = toy.request("a", {"cup": 1}).frames + toy.request("a", {"pen": 3}, count=1).frames
    assert "pen has 1" in run(robot, Request("a", frames)).warnings[0]
    assert robot.frames() == {"cup": 8}


def test_a_frame_with_no_label_fails_the_job(robot):
    status = run(robot, Request("a", [Frame(toy.picture(1), "loose.jpg")]))
    assert status.error_code == Code.BAD_REQUEST and "loose.jpg has no label" in status.message


def marked(thing, label, **marks):
    scene = np.full((300, 400, 3), 90, np.uint8)
    scene[200:232, 350:382] = toy.picture(thing)
    mark = MarkedObject(Region(350, 200, 32, 32), **marks)
    return Frame(scene, "a.png", Annotation(label), marked=mark)


def test_a_marked_object_is_kept_as_a_close_up_without_its_neighbours():
    frame = marked(1, "cup", others=(Region(300, 200, 45, 32), Region(0, 0, 9, 9)))
    frame.pixels[200:232, 300:345] = 255 * (np.arange(45) % 2)[:, None]
    near = close_up(frame)
    x, y, width, height = near.marked.box
    assert near.pixels.shape == (58, 78, 3)
    assert np.array_equal(near.pixels[y : y + height, x : x + width], toy.picture(1))
    assert np.abs(np.diff(near.pixels[y + 5, : x - 6, 0].astype(int))).max() < 20


def test_an_outline_that_the_picture_cuts_off_stays_in_place():
    outline = np.arange(20)[None].repeat(20, 0) < 10
    frame = replace(marked(1, "cup"), marked=MarkedObject(Region(370, 0, 40, 40), outline))
    cut = close_up(frame).marked.outline
    assert cut.shape == (40, 30) and cut[:, :19].all() and not cut[:, 21:].any()


def test_one_marked_photo_is_enough_for_a_known_label_only(robot):
    assert run(robot, Request("a", [marked(1, "cup")])).error_code == Code.TOO_FEW_FRAMES
    robot.teach("a", {"cup": 1})
    assert run(robot, Request("a", [marked(1, "cup")])).quick_version
    assert robot.frames() == {"cup": 9}


@pytest.mark.parametrize("name", ["Red cup", "red_cup", "REDCUP"])
def test_another_spelling_of_a_label_is_taught_only_if_it_is_said_to_be_distinct(robot, name):
    robot.teach("a", {"red cup": 1})
    frames = toy.request("b", {name: 3}).frames
    status = run(robot, Request("b", frames))
    assert status.error_code == Code.SIMILAR_LABEL and "same as 'red cup'" in status.message
    assert run(robot, Request("b", frames, distinct=True)).quick_version
    assert set(robot.frames()) == {"red cup", name}


def test_unknown_is_no_label(robot):
    assert "cannot be a label" in run(robot, toy.request("a", {"Unknown": 1})).message


@pytest.mark.parametrize("region", [Region(5, 5, 1, 1), Region(30, 0, 200, 200)])
def test_a_region_that_shows_nothing_is_refused(robot, region):
    status = run(
        robot, Request("a", [Frame(toy.picture(1), "a", Annotation("cup", region=region))] * 3)
    )
    assert status.error_code == Code.BAD_REQUEST and "too small" in status.message
