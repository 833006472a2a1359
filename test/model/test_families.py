"""Networks of different families, with tiny random weights, are served and trained alike."""

import lessons
import numpy as np
import onnxruntime
import pytest
import timm
import torch
from lessons import features, pictures, taught, update_for

from ebll_ros.engines.export import export_graph
from ebll_ros.engines.graph import INPUT
from ebll_ros.errors import EbllError
from ebll_ros.model.traced_stages import traced_stages
from ebll_ros.readout.cells import Outputs
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.scores import Scorer
from ebll_ros.settings.training import METHODS
from ebll_ros.store.model_state import is_finite
from ebll_ros.store.version import network_key

FAMILIES = [
    "test_resnet",
    "mobilenetv3_small_050",
    "test_efficientnet",
    "test_convnext",
    "test_vit",
]
QUICK = {"views": 1, "epochs": 1, "code_size": 4, "fisher_samples": 2}


@pytest.fixture(scope="module", params=FAMILIES)
def first_task(request, tmp_path_factory):
    untaught = lessons.untaught(backbone=request.param)
    return taught(untaught, "first", [0, 1], tmp_path_factory.mktemp("scratch"), **QUICK)


@pytest.mark.slow
def test_every_method_trains_it(first_task, tmp_path, monkeypatch):
    monkeypatch.setattr("ebll_ros.model.autoencoder._STEPS", 2)
    for method in METHODS:
        model, update = update_for(first_task, "second", [2], tmp_path, method=method, **QUICK)
        after = update.apply(model)
        assert is_finite(after), method
        assert not update.notes, method
        assert (network_key(after) == network_key(model)) == (method == "frozen"), method
    embedding = features(after, [each for thing in range(3) for each in pictures(thing)]).embedding
    answers = Scorer(after.readout(PICTURE), 0).answer(embedding.numpy(), 1)
    assert (answers.labels[:, 0] == np.repeat([1, 2, 3], 12)).mean() > 0.9


def test_its_onnx_graph_gives_the_same_embedding(first_task):
    images = pictures(0, 3)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(export_graph(first_task), options)
    served, cells, last_map = session.run(None, {INPUT: np.stack(images)})
    adapted = Outputs(served, cells, last_map).embedding_with(first_task.adapter(PICTURE))
    np.testing.assert_allclose(adapted, features(first_task, images).embedding, atol=2e-3)
    assert cells.shape[:3] == (3, 4, 4)
    assert last_map.shape[1] == last_map.shape[2]
    # A ViT's embedding is its class token, and every other one is the mean of the maps.
    if "vit" not in first_task.architecture.backbone:
        units = first_task.adapter(PICTURE).of_cells(cells)
        means = np.hstack([each.mean((1, 2)) for each in (cells, units, last_map)])
        np.testing.assert_allclose(means, adapted, atol=2e-3)


@pytest.mark.parametrize(
    ("name", "options", "widths"),
    [
        ("mobilenetv3_large_100", {}, [16, 24, 40, 80, 112, 160, 960]),
        ("test_efficientnet", {}, [16, 24, 32, 48, 256]),
        ("test_convnext", {}, [24, 32, 48, 64]),
        pytest.param("test_mambaout", {}, [16, 32, 48, 64], id="channels last"),
        pytest.param(
            "vit_relpos_small_patch16_224",
            {"img_size": 64, "embed_dim": 96, "depth": 9},
            [96] * 4,
            id="tokens",
        ),
    ],
)
def test_the_cuts_that_stores_rely_on_do_not_move(name, options, widths):
    maps, found = torch.zeros(2, 3, 64, 64), []
    for stage in traced_stages(timm.create_model(name, **options), 64):
        maps = stage(maps)
        found.append(maps.shape[1])
    assert found == widths


class Toy(torch.nn.Module):
    feature_info = ({"module": "first", "num_chs": 3}, {"module": "second", "num_chs": 3})
    num_features = 3

    def __init__(self, forward):
        super().__init__()
        self.first, self.second = torch.nn.Conv2d(3, 3, 1), torch.nn.Conv2d(3, 3, 1)
        self.forward_features = lambda x: forward(self, x)


@pytest.mark.parametrize(
    ("network", "reason"),
    [
        (torch.nn.Conv2d(3, 3, 1), "no feature_info"),
        (Toy(lambda net, x: net.second(net.first(x)) + x), "cannot be cut"),
        (Toy(lambda net, x: net.second(net.first(x) if x.sum() > 0 else x)), "cannot trace"),
        (Toy(lambda net, x: net.second(net.first(x)).mean((2, 3))), "neither a feature map"),
    ],
)
def test_a_network_that_is_no_chain_of_stages_is_refused_with_the_reason(network, reason):
    with pytest.raises(EbllError, match=reason):
        traced_stages(network, 32)
