"""Every plan, compiled and loaded here, against torch."""

from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from ebll_ros.engines.autotune.trial import feature_errors
from ebll_ros.engines.export import PixelNetwork
from ebll_ros.engines.graph import INPUT, load_graph
from ebll_ros.engines.machine import gpu_name
from ebll_ros.engines.plans import PLANS, Calibration, runs_here
from ebll_ros.engines.static_graph import static_graph
from ebll_ros.engines.torch_engine import HalfNetwork
from ebll_ros.runtimes import open_session

TOLERANCE = {"fp32": 2e-3, "fp16": 0.01, "bf16": 0.02, "int8": 0.05}


def by_torch(model, frames, output=0):
    with torch.no_grad():
        return PixelNetwork(model)(torch.tensor(frames))[output].numpy()


def opened(stored, plan):
    if plan.gpu and not gpu_name():
        pytest.skip("There is no NVIDIA GPU.")
    if not find_spec(plan.engine):
        pytest.skip(f"{plan.engine} is not installed.")
    if not runs_here(plan):
        pytest.skip(f"This CPU has no {plan.precision}.")
    graph = load_graph(stored.store, stored.model)
    compiled = plan.backend().compile_graph(graph, plan, 1, Calibration(stored.views(16, seed=1)))
    return plan.backend().load(compiled, stored.model, plan, 1)


def each(plans):
    return [pytest.param(p, id=str(p), marks=[pytest.mark.gpu] * p.gpu) for p in plans]


@pytest.mark.parametrize("plan", each(PLANS))
def test_agrees_with_torch_from_any_thread(untaught, plan):
    engine, frames = opened(untaught, plan), untaught.views(12, seed=2)
    frames.flags.writeable = False
    together = engine.embed(frames)
    assert engine.name == str(plan)
    assert together.dtype == np.float32
    errors = feature_errors(together, by_torch(untaught.model, frames))
    assert errors.max() < TOLERANCE[plan.precision]
    for index, maps in enumerate(engine.run(frames)[1:], 1):
        expected = by_torch(untaught.model, frames, index)
        assert maps.shape == expected.shape
        errors = feature_errors(maps.reshape(12, -1), expected.reshape(12, -1))
        assert errors.max() < 3 * TOLERANCE[plan.precision]
    # An engine that handed out its own buffer would give one answer twelve times.
    with ThreadPoolExecutor(3) as pool:
        alone = np.concatenate(list(pool.map(engine.embed, frames[:, None])))
    assert feature_errors(alone, together).max() < 1e-4


@pytest.mark.parametrize("plan", each(p for p in PLANS if p.gpu and p.precision == "fp16"))
def test_a_gpu_engine_serves_while_the_next_is_captured(untaught, plan):
    old, frames = opened(untaught, plan), untaught.views(2, seed=2)
    expected = old.embed(frames)
    with ThreadPoolExecutor(1) as pool:
        new = pool.submit(opened, untaught, plan)
        while not new.done():
            np.testing.assert_array_equal(old.embed(frames), expected)
    assert feature_errors(new.result().embed(frames), expected).max() < TOLERANCE["fp16"]


def test_the_half_network_of_the_gpu_agrees_on_a_cpu(untaught):
    frames = untaught.views(3, seed=2)
    with torch.no_grad():
        half = HalfNetwork(PixelNetwork(untaught.model), torch.bfloat16)(torch.tensor(frames))
    assert 0 < feature_errors(half[0].numpy(), by_torch(untaught.model, frames)).max() < 0.05


@pytest.mark.parametrize("half", [False, True])
def test_the_graph_for_tensorrt_agrees_on_a_cpu(untaught, half):
    graph, frame = load_graph(untaught.store, untaught.model), untaught.views(1, seed=2)
    static = static_graph(graph, half)
    session = open_session(static, 1)
    features = session.run(None, {INPUT: frame})[0]
    assert session.get_inputs()[0].shape == list(frame.shape)
    assert features.dtype == np.float32
    assert (len(static) < 0.75 * len(graph)) == half
    assert feature_errors(features, by_torch(untaught.model, frame)).max() < TOLERANCE["fp16"]
