import pytest

from ebll_ros.fleet.pacing import Pacing
from ebll_ros.fleet.releases import CHUNK_BYTES


@pytest.mark.parametrize("rate", [3_000, 10_000, 60_000, 125_000, 10**7])
def test_chunks_suit_the_link_and_none_is_asked_for_twice(rate):
    pacing = Pacing()
    for step in range(20):
        seconds = 0.2 + pacing.length / rate
        assert step < 2 or seconds < pacing.patience
        pacing.record(pacing.length, seconds)
    assert pacing.length == CHUNK_BYTES if rate > 10**6 else 0.5 <= seconds <= 3
