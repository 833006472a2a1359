from dataclasses import replace

import numpy as np
import pytest
import torch
from lessons import features, lesson_for, pictures, taught, untaught, update_for

from ebll_ros.engines import export
from ebll_ros.engines.autotune.engine import REFERENCE, open_engine
from ebll_ros.progress import silent
from ebll_ros.readout.adapter import Adapter, CellMoments
from ebll_ros.readout.cell_samples import CellSamples
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.readout import OBJECT, PICTURE
from ebll_ros.readout.statistics import ClassStatistics
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.catalog import Catalog
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.version import backbone_parts, network_key, network_parts
from ebll_ros.training.adapters.cell_cache import CellCache
from ebll_ros.training.adapters.growth import AdapterGrowth
from ebll_ros.training.network.loop import learn
from ebll_ros.training.network.split_backbone import SplitBackbone
from ebll_ros.training.update import Update

CHANNELS, CELLS = 12, 40


def units_of(model):
    return model.adapter(PICTURE)


def test_stored_and_merged_moments_give_the_mean_of_a_unit_that_is_made_later():
    rng = np.random.default_rng(0)
    cells = rng.exponential(size=(500, CHANNELS)).astype(np.float32) * np.arange(1, 13, dtype="f4")
    weights = rng.random(500, np.float32)
    halves = [CellMoments.of(cells[x], weights[x]) for x in (slice(120), slice(120, None))]
    moments = CellMoments.from_arrays(halves[0].merged(halves[1]).to_arrays())
    adapter = Adapter(rng.standard_normal((CHANNELS, 5), np.float32), np.ones(5, np.float32))
    assert moments.expected(adapter) == pytest.approx(adapter.pooled(cells, weights), rel=1e-3)


class Textures:
    """Labels whose cells have the same mean, and vary most in a direction of their own."""

    def __init__(self, scratch, most_units):
        catalog = Catalog().taught("textures", list("abcdef"))
        self.model = ModelState(untaught().architecture, {}, catalog=catalog)
        self.scratch, self.most_units, self.rng = scratch, most_units, np.random.default_rng(0)
        torch.manual_seed(0)

    def views(self, labels):
        shown = np.repeat(labels, 60)
        cells = self.rng.standard_normal((len(shown), CELLS, CHANNELS), np.float32)
        cells[np.arange(len(shown)), :, shown] *= 2.5
        cache = CellCache(self.scratch, CHANNELS)
        cache.add(torch.tensor(cells), torch.ones(cells.shape[:2]), shown.tolist(), 1)
        adapted = cache.pooled(self.model.adapter(OBJECT), range(len(shown)))
        return cache, np.hstack([cells.mean(1), adapted]), shown

    def teach(self, labels):
        cache, rows, shown = self.views(labels)
        kept = CellSamples(rows[:, :CHANNELS], np.ones((len(rows), 5))).packed(labels[0])
        lesson = LabelMemory({OBJECT: ClassStatistics.of(rows, shown)}, {labels[0]: kept})
        update = Update({}, lesson)
        growth = AdapterGrowth(OBJECT, self.model, update, cache, rows.__getitem__, CHANNELS)
        self.model = growth.grown(self.most_units, silent, {}).apply(self.model)

    def accuracy(self, labels):
        _, rows, shown = self.views(labels)
        lda = self.model.readout(OBJECT).solve()
        return np.mean(lda.labels[lda.logits(lda.project(rows)).argmax(1)] == shown)


@pytest.mark.parametrize(("most_units", "least", "most"), [(0, 0, 0.4), (24, 0.9, 1)])
def test_units_tell_apart_what_the_plain_average_cannot(tmp_path, most_units, least, most):
    textures = Textures(tmp_path, most_units)
    for labels in ([1], [2], [3, 4], [5], [6]):
        textures.teach(labels)
    assert textures.model.memory.statistics[OBJECT].dimension == CHANNELS + most_units
    assert least <= textures.accuracy([1, 2, 3, 4, 5, 6]) <= most


def test_an_old_label_gets_its_true_mean_in_units_that_are_trained_without_its_images(tmp_path):
    still = {"views": 1, "learning_rate": 1e-12}
    first = taught(untaught(), "first", [0, 1], tmp_path, **still)
    second = taught(first, "second", [2, 3], tmp_path, **still)
    old, new = units_of(first), units_of(second)
    assert 0 < old.units < new.units
    assert np.array_equal(new.weight[:, : old.units], old.weight)
    own = second.readout(PICTURE).unit_columns
    for row, thing in enumerate((0, 1, 2, 3)):
        true = features(second, pictures(thing)).embedding.mean(0).numpy()
        assert second.statistics.means[row, own] == pytest.approx(true[own], rel=0.02)


def test_units_take_their_place_in_a_store_that_does_not_record_its_early_features(tmp_path):
    model = untaught()
    prior = {"spread": model.parts["prior"]["spread"]}
    model = replace(model, parts={**model.parts, "prior": prior})
    model = taught(model, "first", [0, 1], tmp_path, views=1)
    assert units_of(model).units
    true = features(model, pictures(0)).embedding.mean(0).numpy()
    assert model.statistics.mean(1) == pytest.approx(true, rel=0.02, abs=1e-3)


def test_growth_survives_being_saved(tmp_path):
    first = taught(untaught(), "first", [0, 1], tmp_path, adapter_units=16)
    model, update = update_for(first, "second", [2], tmp_path, adapter_units=16)
    update.save(tmp_path / "update")
    loaded, direct = Update.load(tmp_path / "update").apply(model), update.apply(model)
    assert units_of(loaded).units == 16
    assert np.array_equal(loaded.statistics.means, direct.statistics.means)


@pytest.mark.parametrize("values", [{"adapter_units": 0}, {"recipe": "paper"}])
def test_settings_that_keep_neither_units_nor_moments(tmp_path, values):
    model = taught(untaught(), "first", [0, 1], tmp_path, **values)
    assert model.statistics.dimension == untaught().statistics.dimension
    assert not model.readout(PICTURE).moments


@pytest.mark.parametrize(
    ("values", "trains", "grows"),
    [
        ({}, True, True),
        ({"grow_adapters": "never"}, True, False),
        ({"method": "frozen"}, False, False),
        ({"method": "frozen", "grow_adapters": "always"}, False, True),
    ],
)
def test_the_network_trains_and_the_adapter_grows_each_by_its_own_setting(
    tmp_path, values, trains, grows
):
    model = taught(untaught(), "first", [0, 1], tmp_path, **values)
    assert (backbone_parts(model) != backbone_parts(untaught())) == trains
    assert bool(units_of(model).units) == grows
    assert model.statistics.dimension == untaught().statistics.dimension + units_of(model).units
    assert sorted(model.readout(PICTURE).moments) == [1, 2]


def test_the_attempt_after_a_refused_training_grows_no_adapter():
    asked = TrainingSettings(grow_adapters="always")
    assert asked.with_method("ebll").units_to_grow_to() == asked.adapter_units
    assert asked.with_method("frozen").units_to_grow_to() == 0


def test_whole_scenes_add_no_unit_for_whole_pictures(tmp_path):
    model, lesson = lesson_for(untaught(), "first", [0, 1])
    update = learn(model, lesson._replace(in_scenes=True), TrainingSettings(), silent, tmp_path)
    assert PICTURE.adapter_part not in update.parts


def test_the_stages_under_stored_moments_stay_frozen(tmp_path):
    everything = TrainingSettings(trained_stages=10)
    assert SplitBackbone(untaught(), everything).start == 0
    assert SplitBackbone(taught(untaught(), "first", [0], tmp_path), everything).start == 2


def test_an_adapter_outlives_all_of_its_labels(tmp_path):
    model = taught(untaught(), "first", [0, 1], tmp_path)
    empty = model.keeping(model.catalog.without(1).without(2))
    later = taught(empty, "second", [2, 3], tmp_path, adapter_units=0, trained_stages=10)
    assert later.statistics.dimension == model.statistics.dimension
    assert np.array_equal(units_of(later).weight, units_of(model).weight)


def test_a_label_that_is_forgotten_during_its_training_leaves_no_part(tmp_path):
    model, update = update_for(untaught(), "first", [0, 1], tmp_path, method="ebll-rehearsal")
    learned = update.apply(replace(model, catalog=model.catalog.without(1)))
    owned = sorted(name for name in learned.parts if name.startswith("label."))
    assert owned == ["label.2.cutouts", "label.2.picture_moments"]


def test_a_replica_of_format_3_serves_from_its_graph_with_the_adapter_in_it(tmp_path):
    model = taught(untaught(), "first", [0, 1], tmp_path)
    assert model.adapter(PICTURE).units
    store = Store(tmp_path / "replica")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export, "backbone_parts", network_parts)
        graph = export.export_graph(model)
    folder = store.cache / network_key(model)
    folder.mkdir(parents=True)
    Blobs(folder / "graph").put(graph)
    store.replica_file.touch()
    outputs = open_engine(store, model, REFERENCE).run(np.stack(pictures(0)))
    found = outputs.embedding_with(model.adapter(PICTURE))
    np.testing.assert_allclose(found, features(model, pictures(0)).embedding, atol=1e-3, rtol=1e-3)
