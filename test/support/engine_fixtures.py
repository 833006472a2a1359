"""Stores with a small real network, to which a test can add versions."""

import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from ebll_ros.engines.autotune.engine import REFERENCE, open_engine
from ebll_ros.engines.export import export_graph
from ebll_ros.engines.graph import save_graph
from ebll_ros.images.drawn import draw_object, object_name
from ebll_ros.images.png import to_png
from ebll_ros.model.create import new_model
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.statistics import ClassStatistics
from ebll_ros.settings.model import ModelSettings
from ebll_ros.store.manifest import Manifest, Origin, Sample
from ebll_ros.store.store import Store
from ebll_ros.store.writer import Writer

SIZE = 64


class VersionedStore:
    """Commits versions directly, with no gate in the way."""

    def __init__(self, path):
        self.store = Store(path)

    @property
    def model(self):
        return self.store.open_live()[0].model

    def views(self, count, seed):
        """Of three objects in turn."""
        random = np.random.default_rng(seed)
        return np.stack([draw_object(i % 3, random, (SIZE, SIZE)) for i in range(count)])

    def commit(self, model, holdout=()):
        with closing(Writer(self.store)) as writer:
            blobs, number = self.store.blobs, writer.next_number()
            manifest = Manifest(
                number=number,
                origin=Origin(kind="quick"),
                architecture=model.architecture,
                catalog=model.catalog,
                parts={name: blobs.put_arrays(part) for name, part in model.parts.items()},
                statistics=blobs.put_arrays(model.statistics.to_arrays()),
                holdout=[Sample(image=blobs.put(to_png(x)), task=1, label=1) for x in holdout],
                report=blobs.put(b"{}"),
            )
            writer.add(manifest)
            writer.commit(writer.pointer.with_only(number))
            writer.ensure_id()
        return number

    def teach(self, holdout=12):
        model, frames = self.model, self.views(60, seed=0)
        features = open_engine(self.store, model, REFERENCE).embed(frames)
        taught = replace(
            model.with_statistics(PICTURE, ClassStatistics.of(features, np.arange(60) % 3 + 1)),
            catalog=model.catalog.taught("shapes", [object_name(i) for i in range(3)]),
        )
        return self.commit(taught, frames[:holdout])

    def retrained(self):
        """The live model with other weights, as a training leaves it: exported, and not stored."""
        model = self.model
        name = max(name for name in model.parts if name.startswith("network."))
        part = {k: a * 1.01 if a.ndim == 4 else a for k, a in model.parts[name].items()}
        model = replace(model, parts={**model.parts, name: part})
        save_graph(self.store, model, export_graph(model))
        return model


@pytest.fixture(scope="session")
def first_store(tmp_path_factory):
    stored = VersionedStore(tmp_path_factory.mktemp("serving") / "store")
    model = new_model(ModelSettings(backbone="test_resnet", weights="random", image_size=SIZE))
    stored.commit(model)
    save_graph(stored.store, model, export_graph(model))
    return stored.store.path


@pytest.fixture
def untaught(first_store, tmp_path):
    return VersionedStore(shutil.copytree(first_store, tmp_path / "store"))


@pytest.fixture
def stored(untaught):
    untaught.teach()
    return untaught
