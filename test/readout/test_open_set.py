import numpy as np
import pytest

from ebll_ros.readout.adapter import CellMoments
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.negatives import (
    MOST_OF_LABEL,
    in_force,
    negatives_of,
    overruled,
    without_origin,
)
from ebll_ros.readout.open_set import (
    FALSE_NAME_RATE,
    IN_A_SCENE,
    LAST_CHANNELS,
    Bank,
    OpenSetScorer,
)
from ebll_ros.readout.readout import OBJECT, Readout
from ebll_ros.readout.similarity import Similarity, whitening
from ebll_ros.readout.statistics import ClassStatistics

CELLS = 24


def moments(width):
    return CellMoments(1, np.zeros(width, np.float32), np.eye(width, dtype=np.float32))


def views(things, rng, count=30):
    rows = things.repeat(count, 0)
    return (rows + 0.5 * rng.standard_normal(rows.shape)).astype(np.float32)


@pytest.mark.parametrize("labels", [1, 3, 60])
def test_however_many_labels_there_are_their_views_pass_and_other_things_do_not(labels):
    rng = np.random.default_rng(0)
    things, bank, others = (
        rng.standard_normal((x, CELLS + LAST_CHANNELS)) for x in (labels, 700, 700)
    )
    statistics = ClassStatistics.of(views(things, rng), np.arange(1, labels + 1).repeat(30))
    general = Bank(views(bank, rng, 1), moments(CELLS), moments(LAST_CHANNELS))
    scorer = OpenSetScorer(Readout(OBJECT, statistics, early=CELLS), general, IN_A_SCENE)
    assert (scorer.margins(views(things, rng, 1)).diagonal() > 0).all()
    named = scorer.margins(views(others, rng, 1)).max(1) > 0
    assert named.mean() <= 2 * FALSE_NAME_RATE


def test_negatives_are_bounded_and_a_persons_outlast_the_gathered_ones():
    memory = LabelMemory(negatives={1: negatives_of(np.ones((2, 4), np.float32), by_user=True)})
    for lesson in range(2, 40):
        gathered = negatives_of(np.full((10, 4), lesson, np.float32), by_user=False)
        memory += LabelMemory(negatives={1: gathered})
    kept = memory.relabelled({1: 5}).negatives[5]["features"][:, 0]
    assert (len(kept), kept[:2].tolist(), kept[-1]) == (MOST_OF_LABEL, [1, 1], 39)
    assert not memory.keeping([2]).negatives


def test_a_negative_counts_against_its_own_label_until_it_is_taught_as_that():
    rng = np.random.default_rng(0)
    mug, bowl, jar = things = rng.standard_normal((3, 100)).astype(np.float32)
    statistics = ClassStatistics.of(views(things[:2], rng), np.array([1, 2]).repeat(30))
    negatives = {1: negatives_of(jar[None], by_user=True)}
    similarity = Similarity(statistics, moments(100), negatives)
    leads = similarity.lead_of_negatives(similarity.directions(np.stack([mug, jar])))
    assert (leads > 0).tolist() == [[False, False], [True, False]]

    def after(thing, label):
        lesson = ClassStatistics.of(thing[None], np.array([label]))
        return in_force(overruled(negatives, lesson, 5, similarity))

    assert after(mug, 1).keys() == after(jar, 2).keys() == after(bowl, 2).keys() == {1}
    assert not after(jar, 1)
    marked = overruled(negatives, ClassStatistics.of(jar[None], np.array([1])), 5, similarity)
    assert in_force(without_origin(marked, 5)).keys() == {1}


def test_whitening_and_a_range_of_features_equal_the_plain_computations():
    rows = np.random.default_rng(0).normal(size=(400, 150)) * np.logspace(-2, 2, 150)
    statistics = ClassStatistics.of(rows, np.zeros(400, np.int64))
    part = statistics.between(7, 140)
    np.testing.assert_array_equal(part.triangle, statistics.only(np.arange(7, 140)).triangle)
    matrix = whitening(part.scatter, part.scatter, 0.5, 0)
    np.testing.assert_allclose(matrix.T @ part.scatter @ matrix, np.eye(133), atol=1e-4)
