from types import SimpleNamespace as Message

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Annotation, Level, Region
from ebll_ros.sources.label_messages import Timeline, annotation_of, stamp_of


def label_message(**changes):
    fields = {
        "task": " shelf ",
        "label": "Banane\u0308",
        "background": False,
        "condition": [Message(factor="room", level="hall", source=1)] * 2,
        "region": Message(x_offset=1, y_offset=2, width=3, height=4),
        "role": 1,
    }
    return Message(**fields | changes)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 20)), st.integers(0, 20))
def test_latest_annotation_wins_even_after_the_clock_jumps_back(stamps, query_stamp):
    timeline = Timeline()
    added = [(stamp, Annotation(str(index))) for index, stamp in enumerate(stamps)]
    for stamp, annotation in added:
        timeline.add(stamp, annotation)
    expected = next((annotation for stamp, annotation in added[::-1] if stamp <= query_stamp), None)
    assert timeline.at(query_stamp) == expected


def test_oldest_annotations_are_dropped():
    timeline = Timeline(capacity=2)
    for stamp in (1, 2, 3):
        timeline.add(stamp, Annotation(str(stamp)))
    assert [timeline.at(stamp) for stamp in (1, 2, 9)] == [None, Annotation("2"), Annotation("3")]


def test_message_becomes_an_annotation():
    condition = (Level("room", "hall", "estimated"),)
    expected = Annotation("Bananë", "shelf", condition, Region(1, 2, 3, 4), "test")
    assert annotation_of(label_message()) == expected
    assert annotation_of(label_message(background=True)).label == ""
    assert annotation_of(label_message(region=Message(width=0, height=4))).region is None
    assert stamp_of(Message(stamp=Message(sec=2, nanosec=5))) == 2_000_000_005


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"role": 4}, r"role is 4; it must be one of 0 \(teach\)"),
        ({"condition": [Message(factor="room", level="hall", source=3)]}, "source is 3"),
        ({"condition": [Message(factor="", level="1", source=0)]}, "needs a factor and a level"),
    ],
)
def test_bad_message_is_refused(changes, cause):
    with pytest.raises(EbllError, match=cause):
        annotation_of(label_message(**changes))
