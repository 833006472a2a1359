import numpy as np

from ebll_ros.readout.statistics import ClassStatistics
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.stored_memory import summed_statistics


def test_a_sum_that_builds_on_an_earlier_one_equals_a_fresh_one_to_the_bit(tmp_path):
    rng, blobs = np.random.default_rng(0), Blobs(tmp_path)
    parts = [ClassStatistics.of(rng.normal(size=(9, 4)), rng.integers(3, size=9)) for _ in range(6)]
    digests = [blobs.put_arrays(each.to_arrays()) for each in parts]
    for chosen in ([0], [0, 1, 2], [0, 1, 2, 3], [0, 2, 3], [0, 1, 2, 3, 4, 5], [0, 1], [0, 1, 2]):
        expected = sum((parts[i] for i in chosen[1:]), parts[0]).to_arrays()
        found = summed_statistics(blobs, [digests[i] for i in chosen]).to_arrays()
        assert all(np.array_equal(found[name], expected[name]) for name in expected)


def test_only_the_lesson_that_is_new_is_read(tmp_path):
    blobs, features = Blobs(tmp_path), np.eye(2)
    digests = [
        blobs.put_arrays(ClassStatistics.of(features, np.full(2, label)).to_arrays())
        for label in range(4)
    ]
    summed_statistics(blobs, digests[:3])
    for digest in digests[:3]:
        (tmp_path / digest).unlink()
    assert summed_statistics(blobs, digests).labels.tolist() == [0, 1, 2, 3]
