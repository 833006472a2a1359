"""The locking around CUDA graphs, with stand-ins for CUDA that fail as torch before 2.7 does."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import numpy as np
import torch

from ebll_ros.engines.cuda_graph import CudaGraphEngine


def test_no_engine_replays_while_another_is_captured(monkeypatch):
    capturing, zeros, replays = threading.Event(), torch.zeros, []

    @contextmanager
    def capture(graph, **options):
        capturing.set()
        time.sleep(0.05)
        yield
        capturing.clear()

    graph = Mock(replay=lambda: replays.append(capturing.is_set()))
    stand_ins = {"Stream": Mock(), "current_stream": Mock(), "stream": nullcontext}
    for name, stand_in in (stand_ins | {"CUDAGraph": lambda: graph, "graph": capture}).items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(torch, "zeros", lambda size, dtype, pin_memory: zeros(size, dtype=dtype))
    monkeypatch.setattr(torch.Tensor, "cuda", torch.Tensor.clone)

    def load():
        return CudaGraphEngine("stand-in", lambda image: [torch.ones(1, 2)] * 3, 4)

    old, frame = load(), np.zeros((1, 4, 4, 3), np.uint8)
    with ThreadPoolExecutor(1) as pool:
        new = pool.submit(load)
        while not new.done():
            old.embed(frame)
    assert new.result().embed(frame).tolist() == [[1, 1]]
    assert len(replays) > 1
    assert not any(replays)
