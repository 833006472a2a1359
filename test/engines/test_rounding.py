import numpy as np
import pytest

from ebll_ros.engines.quantization.rounding import round_weights


@pytest.mark.parametrize("limit", [63, 127])
def test_moves_the_output_far_less_than_nearest_rounding(limit):
    random = np.random.default_rng(0)
    inputs = random.normal(size=(500, 2, 4)) @ random.normal(size=(4, 32))
    covariance = np.einsum("ngi,ngj->gij", inputs, inputs) / 500
    steps = random.uniform(-limit, limit, (8, 64))
    rounded = round_weights(steps, covariance, limit)

    def moved(weights):
        return np.linalg.norm(inputs.reshape(500, 64) @ (weights - steps).T)

    assert np.abs(rounded).max() <= limit
    assert moved(rounded) < 0.6 * moved(np.rint(steps))


def test_dead_inputs_get_nearest_rounding():
    steps = np.random.default_rng(0).uniform(-127, 127, (3, 8))
    np.testing.assert_array_equal(round_weights(steps, np.zeros((2, 4, 4)), 127), np.rint(steps))
