"""What the training process still holds while the trained network's engine is built."""

import gc
import shutil
from unittest.mock import Mock

import pytest
import torch
from lessons import room_frames

from ebll_ros.jobs import training_step
from ebll_ros.jobs.job import Request, State
from ebll_ros.jobs.local import teach
from ebll_ros.store.store import Store
from ebll_ros.training import process
from ebll_ros.training.network.split_backbone import SplitBackbone


@pytest.fixture
def measured_before_the_build(taught_store, tmp_path, monkeypatch):
    """Trains in this process, and gives what `measure` returned as the build was to begin."""

    def run(measure):
        found = []
        monkeypatch.setattr(
            training_step, "run_child", lambda _, x, report, *rest: process.train(x[:4], report)
        )
        monkeypatch.setattr(process, "carry_over", lambda *arguments: found.append(measure()))
        for name in ("take_share", "reuse_freed_memory"):
            monkeypatch.setattr(process, name, Mock())
        store = Store(shutil.copytree(taught_store, tmp_path / "store"))
        values = {
            "segmenter": "",
            "epochs": 1,
            "views": 2,
            "training_threads": 1,
            "network_update": "always",
        }
        assert teach(store, Request("more", room_frames([2])), values).state == State.SUCCEEDED
        return found[0]

    return run


@pytest.mark.slow
def test_the_network_is_dropped_and_the_cache_emptied(measured_before_the_build, monkeypatch):
    monkeypatch.setattr(torch.cuda, "empty_cache", Mock())

    def measure():
        alive = [each for each in gc.get_objects() if type(each) is SplitBackbone]
        return alive, torch.cuda.empty_cache.called

    assert measured_before_the_build(measure) == ([], True)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no NVIDIA GPU.")
def test_torch_has_no_gpu_memory_left_to_give_back(measured_before_the_build):
    def measure():
        held = torch.cuda.memory_reserved()
        gc.collect()
        torch.cuda.empty_cache()
        return held - torch.cuda.memory_reserved()

    assert measured_before_the_build(measure) == 0
