import numpy as np
import pytest

from ebll_ros.masks.outline import Outline
from ebll_ros.perception.decoder import Answer, Guess
from ebll_ros.perception.suppression import Finding, one_for_each_object


def finding(label, box, odds):
    answer = Answer([Guess(len(label), label, 0.9)], True, 0.9)
    return Finding(Outline(np.array(box, np.float32), None, None, None), answer, odds)


@pytest.mark.parametrize(
    ("box", "kept"),
    [((312, 177, 419, 426), ["carton", "can"]), ((318, 150, 455, 340), ["carton"])],
    ids=["in front of it", "the same thing"],
)
def test_a_box_of_another_name_stays_unless_it_is_of_the_same_thing(box, kept):
    found = [finding("can", box, 0.5), finding("carton", (312, 140, 460, 324), 1.9)]
    assert [each.answer.label for each in one_for_each_object(found)] == kept
