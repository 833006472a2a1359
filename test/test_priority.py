import pytest

from ebll_ros.priority import niceness_for

# The kernel's sched_prio_to_weight, for niceness 0 to 19.
WEIGHTS = [
    1024,
    820,
    655,
    526,
    423,
    335,
    272,
    215,
    172,
    137,
    110,
    87,
    70,
    56,
    45,
    36,
    29,
    23,
    18,
    15,
]


@pytest.mark.parametrize("competitors", [1, 2, 3])
@pytest.mark.parametrize("share", [0.02, 0.1, 0.25])
def test_the_niceness_gives_the_share_and_little_more(share, competitors):
    weight = WEIGHTS[niceness_for(share, competitors)]
    assert share <= weight / (weight + competitors * WEIGHTS[0]) < 1.3 * share


def test_more_than_an_equal_part_is_normal_priority():
    assert niceness_for(0.5, 1) == niceness_for(1, 1) == niceness_for(0.3, 4) == 0
