import numpy as np
import pytest

from ebll_ros.evaluation.conditions import estimate_condition
from ebll_ros.evaluation.stress import stressed


def copies(pixels):
    pixels.flags.writeable = False
    made = dict(stressed(pixels, np.random.default_rng(0)))
    assert {level.source for level in made} == {"simulated"}
    return {level[:2]: frame for level, frame in made.items()}


@pytest.mark.parametrize("shape", [(1, 1, 3), (64, 64, 3), (90, 200, 3)])
def test_copies_keep_the_size_and_type(shape):
    made = copies(np.full(shape, 120, dtype=np.uint8))
    assert len(made) == 8
    assert {(frame.shape, frame.dtype.name) for frame in made.values()} == {(shape, "uint8")}


def test_light_and_clutter_read_as_their_level():
    made = copies(np.full((128, 128, 3), 120, dtype=np.uint8))
    for key in [("illumination", "1"), ("illumination", "3"), ("clutter", "3")]:
        assert (*key, "estimated") in estimate_condition(made[key])


def test_occlusion_hides_its_share():
    made = copies(np.zeros((64, 64, 3), dtype=np.uint8))
    assert [made["occlusion", level].any(axis=2).mean() for level in "23"] == [0.25, 0.5]


def test_smaller_levels_lose_more_detail():
    noise = np.random.default_rng(0).integers(0, 256, (128, 128, 3), dtype=np.uint8)
    made = copies(noise)
    assert noise.std() > 2 * made["pixel", "2"].std() > 4 * made["pixel", "3"].std()
