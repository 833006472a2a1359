"""Training and serving on a stand-in for a GPU, so that a missing `.to()` fails without one."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from lessons import room_frames, taught, untaught
from stand_in_device import DEVICE, stand_in_device

from ebll_ros.engines import export, torch_engine
from ebll_ros.engines.plans import Plan
from ebll_ros.jobs import training_step
from ebll_ros.jobs.job import Request
from ebll_ros.jobs.local import teach
from ebll_ros.masks import segmenter
from ebll_ros.settings.training import METHODS
from ebll_ros.store.model_state import is_finite
from ebll_ros.store.store import Store
from ebll_ros.training import process
from ebll_ros.training.network import split_backbone


@pytest.fixture(autouse=True)
def on_the_stand_in(monkeypatch):
    monkeypatch.setattr(split_backbone, "_hardware", lambda memory: (DEVICE, False))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(2),
        lambda there: torch.nn.Linear(2, 2)(there),
        lambda there: torch.ones(2)[there.long()],
        lambda there: there.numpy(),
        lambda there: torch.linalg.cholesky(there.diag()),
    ],
)
def test_the_stand_in_refuses_what_a_gpu_would(mistake):
    with stand_in_device(), pytest.raises((RuntimeError, TypeError), match=r"device|cuda|Jetson"):
        mistake(torch.ones(2, device=DEVICE))


@pytest.mark.parametrize(
    "method", [x if x == "ebll" else pytest.param(x, marks=pytest.mark.slow) for x in METHODS]
)
def test_each_method_learns_a_second_lesson(method, tmp_path):
    values = {"method": method, "epochs": 1, "fisher_samples": 4}
    with stand_in_device() as operators:
        first = taught(untaught(), "first", [0, 1], tmp_path, **values)
        second = taught(first, "second", [2], tmp_path, **values)
    assert operators.count and is_finite(second) and len(second.catalog.labels) == 3


def test_the_torch_engine_gives_what_the_cpu_gives(taught_store, monkeypatch):
    model = Store(taught_store).open_live()[0].model
    size = model.architecture.image_size
    image = np.random.default_rng(0).integers(0, 255, (1, size, size, 3), np.uint8)
    expected = torch_engine.load(b"", model, Plan("torch", "fp32"), 1).embed(image)
    monkeypatch.setattr(torch_engine, "require_cuda", Mock())
    monkeypatch.setattr(torch_engine, "CudaGraphEngine", lambda name, forward, size: forward)
    with stand_in_device() as operators, torch.no_grad():
        forward = torch_engine.load(b"", model, Plan("torch", "fp32", gpu=True), 1)
        embedding = forward(torch.tensor(image).cuda())[0].cpu().numpy()
    assert operators.count and np.allclose(embedding, expected, atol=1e-3)


@pytest.mark.slow
def test_a_whole_training_with_the_segmenter(room_store, tmp_path, monkeypatch):
    def run_child(module, arguments, progress, *rest):
        with stand_in_device():
            process.train(arguments[:4], progress)

    def export_elsewhere(model, export_graph=export.export_graph):
        """It uses only the CPU. The stand-in, which holds for one thread, would break tracing."""
        with ThreadPoolExecutor() as pool:
            return pool.submit(export_graph, model).result()

    monkeypatch.setattr(export, "export_graph", export_elsewhere)
    monkeypatch.setattr(training_step, "run_child", run_child)
    monkeypatch.setattr(segmenter, "_device", lambda: DEVICE)
    for name in ("take_share", "reuse_freed_memory"):
        monkeypatch.setattr(process, name, Mock())
    store = Store(shutil.copytree(room_store, tmp_path / "store"))
    status = teach(store, Request("more", room_frames([3])), {"views": 2, "training_threads": 1})
    assert status.trained_version, status.message
    assert not [each for each in status.warnings if "segmenter" in each]
