from dataclasses import replace

import numpy as np
import pytest

from ebll_ros.readout.adapter import Adapter
from ebll_ros.readout.increments import Increment, with_block
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.statistics import ClassStatistics, lower_triangle
from ebll_ros.registry.patching import stored_with_patches
from ebll_ros.settings.model import Architecture
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.catalog import Catalog
from ebll_ros.store.contents import Contents
from ebll_ros.store.files import DamagedError
from ebll_ros.store.manifest import Manifest, Origin
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.patches import patch_of, patched
from ebll_ros.store.version import model_of

RNG = np.random.default_rng(0)


def test_an_increment_is_near_the_scatter_and_sums_alike_in_any_order():
    rows = (RNG.normal(size=(40, 200)) * np.logspace(-3, 2, 200)).astype(np.float32)
    scatter = rows.T @ rows
    increment = Increment.of(scatter, scatter.diagonal())
    scales = lower_triangle(np.sqrt(np.outer(scatter.diagonal(), scatter.diagonal())))
    assert np.abs((increment.added_to(None) - lower_triangle(scatter)) / scales).max() < 0.03
    order = RNG.permutation(len(increment.steps))
    shuffled = Increment(increment.steps[order], increment.exponents[order], increment.scales)
    assert shuffled.added_to(None).tobytes() == increment.added_to(None).tobytes()
    assert Increment.of(scatter - np.eye(200, dtype=np.float32), scatter.diagonal()) is None


@pytest.mark.parametrize("patch", [b"", b"nonsense", patch_of(b"abc" * 99, b"abc")[:-3]])
def test_a_broken_patch_is_refused(patch):
    with pytest.raises(DamagedError):
        patched(b"abc", patch)


def test_a_lesson_that_grows_and_prunes_the_adapter_needs_a_fraction_of_the_statistics(tmp_path):
    blobs, architecture = Blobs(tmp_path), Architecture(backbone="toy", image_size=32)
    features = RNG.normal(size=(1030, 420)).astype(np.float32)
    labels = np.r_[np.ones(1000, np.int64), np.full(30, 2)]

    def contents(rows, units):
        columns = np.r_[:100, 100 + units, 220:420]
        statistics = ClassStatistics.of(features[:rows, columns], labels[:rows])
        adapter = Adapter(np.ones((4, len(units)), np.float32), units.astype(np.float32))
        parts = {PICTURE.adapter_part: adapter._asdict(), "prior": {"early": np.array([100])}}
        return Contents(ModelState(architecture, parts, LabelMemory({PICTURE: statistics})), (), ())

    empty = Manifest(
        origin=Origin(kind="initial"),
        architecture=architecture,
        catalog=Catalog(),
        parts={},
        statistics="0" * 64,
    )
    base = contents(1000, np.arange(116)).stored_as(empty, blobs)
    exact = contents(1030, np.delete(np.arange(120), [3, 50, 51, 99]))
    manifest = stored_with_patches(exact, base, blobs)
    for digest, patch in manifest.patches.items():
        assert patched(blobs.get(patch.base), blobs.get(patch.blob)) == blobs.get(digest)
    patch = blobs.get(manifest.patches[manifest.statistics].blob)
    assert len(patch) < len(blobs.get(manifest.statistics)) / 8
    stored = model_of(manifest, blobs).statistics
    np.testing.assert_allclose(stored.triangle, exact.model.statistics.triangle, atol=1.5)


def test_rounding_leaves_no_negative_variance_beside_new_units():
    rows = RNG.normal(size=(30, 104)).astype(np.float32)
    scatter, old = rows.T @ rows, np.r_[:50, 54:104]
    block = scatter[np.ix_(old, old)]
    rounded = Increment.of(block, block.diagonal()).added_to(None)
    block = replace(ClassStatistics.empty(100), triangle=rounded).scatter
    changed = with_block(scatter, old, block)
    assert np.linalg.eigvalsh(changed)[0] > -1e-3
    np.testing.assert_allclose(changed, scatter, atol=1)
