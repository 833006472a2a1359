"""Each piece of advice is said once."""

from ebll_ros.masks.advice import COME_CLOSER, FRAME_FAULTS, MOVE_IT, TURN_IT
from ebll_ros.nodes.console.advice import split_advice

ALIKE = FRAME_FAULTS["alike"]


def test_three_ways_to_say_turn_it_become_one_and_other_warnings_stay():
    warnings = [ALIKE, f"'mug': {TURN_IT}", f"'mug': {MOVE_IT}", "Skipped a.txt.", TURN_IT]
    assert split_advice(warnings, "mug") == ([ALIKE], ["Skipped a.txt."])


def test_the_labels_of_a_folder_share_a_line():
    warnings = [f"'mug': {COME_CLOSER}", f"'cup': {TURN_IT}", f"'cup': {COME_CLOSER}"]
    assert split_advice(warnings, "")[0] == [f"'mug', 'cup': {COME_CLOSER}", f"'cup': {TURN_IT}"]
