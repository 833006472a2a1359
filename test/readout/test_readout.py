import numpy as np
import pytest

from ebll_ros.readout.drift import DriftFit
from ebll_ros.readout.readout import PICTURE, Readout
from ebll_ros.readout.scores import AnsweringTask, Scorer
from ebll_ros.readout.statistics import ClassStatistics

SIZE = 40
rng = np.random.default_rng(0)
MEANS = rng.normal(size=(9, SIZE)) * 2
MIXING = np.eye(SIZE) + rng.normal(size=(SIZE, SIZE)) / 10


def frames(labels, count=200):
    labels = np.repeat(labels, count)
    noise = rng.normal(size=(len(labels), SIZE)) @ MIXING
    return (MEANS[labels] + noise).astype(np.float32), labels


def answer(statistics, features, strictness=0.5, tasks=(), **fields):
    readout = Readout(PICTURE, statistics, calibrated=False, **fields)
    return Scorer(readout, strictness, tasks).answer(features, 3)


def test_statistics_add_up_to_those_of_all_frames():
    first, second = frames([1, 2], 7), frames([2, 5], 11)
    whole = ClassStatistics.of(*map(np.concatenate, zip(first, second, strict=True)))
    summed = ClassStatistics.of(*first) + ClassStatistics.of(*second)
    for name in ("labels", "counts", "means", "triangle"):
        np.testing.assert_allclose(getattr(summed, name), getattr(whole, name), atol=1e-3)


def test_the_scatter_is_stored_as_a_triangle_and_a_whole_one_is_still_read():
    statistics = ClassStatistics.of(*frames([1, 2], 7))
    assert statistics.to_arrays()["scatter"].size == SIZE * (SIZE + 1) // 2
    for stored in (statistics.to_arrays(), vars(statistics) | {"scatter": statistics.scatter}):
        np.testing.assert_array_equal(
            ClassStatistics.from_arrays(stored).scatter, statistics.scatter
        )


@pytest.mark.parametrize("size", [96, 250])
def test_a_large_and_badly_conditioned_covariance_is_solved_as_in_double_precision(size):
    random = np.random.default_rng(size)
    turn = np.linalg.qr(random.normal(size=(size, size)))[0]
    features = random.normal(size=(120, size)) * np.exp(-np.arange(size) / 5) @ turn
    statistics = ClassStatistics.of(features, np.arange(120) % 4)
    covariance = statistics.scatter.astype(float) / 120
    covariance += 0.03 * covariance.trace() / size * np.eye(size)
    exact = np.linalg.solve(covariance, (statistics.means - statistics.means.mean(0)).T)
    weight = Readout(PICTURE, statistics).solve().weight
    np.testing.assert_allclose(weight, exact, atol=2e-4 * np.abs(exact).max())


def test_guesses_follow_the_shrunk_mahalanobis_distance():
    statistics = ClassStatistics.of(*frames([1, 2, 3, 4]))
    covariance = statistics.scatter / 800
    inverse = np.linalg.inv(covariance + 0.03 * covariance.diagonal().mean() * np.eye(SIZE))
    features = rng.normal(size=(50, SIZE)).astype(np.float32)
    offsets = features[:, None] - statistics.means
    distances = np.einsum("nld,de,nle->nl", offsets, inverse, offsets)
    found = answer(statistics, features)
    assert (found.labels == 1 + distances.argsort(1)[:, :3]).all()
    assert (np.diff(found.scores) <= 0).all()
    assert (found.scores.sum(1) <= 1.0001).all()


@pytest.mark.parametrize("labels", [[1], [1, 2], [1, 2, 3, 4, 5]])
@pytest.mark.parametrize("scale", [1e-2, 1, 1e3])
def test_unknown_needs_no_threshold_whatever_the_scale(labels, scale):
    features, truth = frames(labels, 30)
    statistics = ClassStatistics.of(features * scale, truth)
    assert answer(statistics, frames(labels)[0] * scale).known.mean() > 0.9
    assert answer(statistics, frames([6, 7, 8])[0] * scale).known.mean() < 0.2
    assert answer(statistics, frames([6])[0] * scale, strictness=0).known.all()


def test_frames_that_are_all_alike_still_allow_other_views():
    statistics = ClassStatistics.of(np.tile(MEANS[1], (30, 1)), np.ones(30, np.int64))
    spread = np.square(MIXING).sum()
    assert answer(statistics, frames([1])[0], least_spread=spread).known.mean() > 0.9
    assert not answer(statistics, frames([2])[0], least_spread=spread).known.any()


def test_the_background_is_never_a_guess_and_never_known():
    found = answer(ClassStatistics.of(*frames([0, 1])), frames([0])[0], strictness=0)
    assert (found.labels == 1).all()
    assert not found.known.any()
    assert answer(ClassStatistics.of(*frames([0])), frames([0], 2)[0]).labels.shape == (2, 0)


def test_a_task_answers_with_its_head_once_that_has_all_its_labels():
    statistics, (features, _) = ClassStatistics.of(*frames([1, 2, 3])), frames([1], 5)
    head = {"weight": np.zeros((3, 8)), "bias": np.array([0, 1, 2]), "labels": np.array([0, 1, 2])}

    def guesses(*labels):
        return answer(statistics, features, 0, [AnsweringTask(labels, head, None)]).labels

    assert guesses(1, 2).tolist() == [[2, 1]] * 5
    assert guesses(1).tolist() == [[1]] * 5
    assert (guesses(1, 2, 3)[:, 0] == 1).all()


def test_moved_statistics_come_near_those_of_the_moved_frames():
    matrix, offset = np.eye(SIZE) + rng.normal(size=(SIZE, SIZE)) / 20, rng.normal(size=SIZE)
    (old, labels), (new, _), fit = frames([1, 2]), frames([3, 4, 5]), DriftFit(SIZE)
    for batch in np.array_split(new, 3):
        fit.add(batch, batch @ matrix + offset)
    stale, truth = (
        ClassStatistics.of(old, labels),
        ClassStatistics.of(old @ matrix + offset, labels),
    )
    moved = stale.moved(fit.drift())
    for name in ("means", "scatter"):
        errors = [np.linalg.norm(getattr(s, name) - getattr(truth, name)) for s in (moved, stale)]
        assert errors[0] < 0.7 * errors[1]
    assert np.linalg.eigvalsh(moved.scatter).min() > 0


def test_an_offset_is_more_novel_across_the_way_that_objects_vary_than_along_it():
    along, across = np.eye(SIZE)[:2]
    views = MEANS[1] + np.outer(rng.normal(size=200), along) + rng.normal(size=(200, SIZE)) / 20
    statistics = ClassStatistics.of(views, np.ones(200, np.int64))
    features = np.array([MEANS[1] + 2 * along, MEANS[1] + 2 * across], np.float32)
    assert answer(statistics, features).known.tolist() == [True, False]


def test_a_frame_whose_last_stage_has_a_low_norm_is_less_familiar():
    statistics = ClassStatistics.of(*frames([1]))
    change = statistics.means * (np.arange(SIZE) >= 30) * 0.8
    features = np.concatenate([statistics.means + change, statistics.means - change])
    found = answer(statistics, features, early=30)
    odds = np.log(found.familiarity / (1 - found.familiarity))
    assert odds[0] - odds[1] == pytest.approx(0.4 * 0.8 / 0.15, rel=0.01)
