import logging
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from ebll_ros.engines.autotune import tuning
from ebll_ros.engines.autotune.choice import (
    Choice,
    EngineTrial,
    choice_file,
    device_folder,
    read_choice,
)
from ebll_ros.engines.autotune.engine import REFERENCE, TunedEngine, open_engine
from ebll_ros.engines.autotune.samples import sample_frames
from ebll_ros.engines.autotune.trial import changed_answers, disagreement, feature_errors
from ebll_ros.engines.autotune.tuning import best, carry_over, tune
from ebll_ros.engines.export import export_graph
from ebll_ros.engines.graph import save_graph
from ebll_ros.engines.machine import gpu_name
from ebll_ros.engines.plans import PLAIN, Plan
from ebll_ros.readout.adapter import Adapter
from ebll_ros.readout.readout import OBJECT, PICTURE
from ebll_ros.settings.serving import EngineSettings

INT8 = EngineSettings(engine="onnxruntime", precision="int8")
QUANTIZED = Plan("onnxruntime", "int8")


def test_a_choice_is_compiled_once_and_a_damaged_one_again(stored, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "ebll_ros")
    store, model, frames = stored.store, stored.model, stored.views(3, seed=1)
    features = open_engine(store, model, INT8).embed(frames)
    exact = open_engine(store, model, REFERENCE).embed(frames)
    assert "Engine: onnxruntime int8" in caplog.text
    assert 0 < feature_errors(features, exact).max() < 0.05
    with monkeypatch.context() as patch:
        patch.delattr(tuning, "run_child")
        np.testing.assert_array_equal(open_engine(store, model, INT8).embed(frames), features)

    next(device_folder(store, model).glob("?" * 64)).write_bytes(b"damaged")
    engine = TunedEngine(store, model, INT8)
    assert "cannot be loaded" in caplog.text
    assert engine.name == str(PLAIN)
    assert engine.can_improve()


def test_int8_waits_for_frames(untaught, caplog):
    untaught.teach(holdout=0)
    engine = open_engine(untaught.store, untaught.model, INT8)
    assert engine.name == str(PLAIN)
    assert "too few frames" in caplog.text
    assert not engine.can_improve()
    untaught.teach()
    assert engine.can_improve()


def test_a_plan_that_fails_to_build_gives_way(stored, caplog):
    settings = EngineSettings()
    choice = tune(stored.store, stored.model, settings, [Plan("absent", "fp16", gpu=True), PLAIN])
    assert choice.winner.plan == PLAIN
    assert "absent fp16 on the GPU gives way to the next" in caplog.text
    assert read_choice(choice_file(stored.store, stored.model, settings)) == choice
    assert TunedEngine(stored.store, stored.model, settings).can_improve()


@pytest.mark.parametrize("errors", [[0.1, 0.1], [0.0] * 9 + [0.3], [0.0, np.nan]])
def test_disagreement_is_a_fault(errors):
    assert "from those of fp32" in disagreement(np.array(errors))
    assert not disagreement(np.array([0.02, 0.05]))


def test_an_engine_must_also_give_the_same_answers(stored):
    exact = open_engine(stored.store, stored.model, REFERENCE).embed(stored.views(30, seed=0))
    assert not changed_answers(stored.model.readout(PICTURE), exact * 1.0001, exact)
    swapped = np.concatenate([exact[2::-1][[0, 2, 1]], exact[3:]])
    assert "answers that are clear in fp32" in changed_answers(
        stored.model.readout(PICTURE), swapped, exact
    )


def test_precision_is_given_up_only_for_a_real_gain():
    exact = EngineTrial(plan=PLAIN, seconds=1.0)
    assert best([EngineTrial(plan=QUANTIZED, seconds=0.95, error=0.03), exact]) == exact
    assert best([EngineTrial(plan=QUANTIZED, seconds=0.5, error=0.03), exact]).plan == QUANTIZED
    assert best([EngineTrial(plan=QUANTIZED, seconds=0.5, fault="It disagrees."), exact]) == exact
    assert best([EngineTrial(plan=QUANTIZED, lacks_frames=True)]) is None


def test_an_engine_that_fails_while_serving_costs_no_frame(stored, monkeypatch, caplog):
    engine, frames = open_engine(stored.store, stored.model, INT8), stored.views(1, seed=1)
    with pytest.raises(Exception, match="invalid dimensions"):
        engine.embed(frames[:, :5])
    assert engine.name == str(QUANTIZED)
    monkeypatch.setattr(engine._engine, "run", lambda images: 1 / 0)
    assert np.isfinite(engine.embed(frames)).all()
    assert engine.name == str(PLAIN)
    assert "failed, and gives way" in caplog.text


def test_a_trained_network_starts_with_its_parents_plan(stored):
    open_engine(stored.store, stored.model, INT8)
    trained = stored.retrained()
    carry_over(stored.store, stored.model, trained)
    engine = TunedEngine(stored.store, trained, INT8)
    assert engine.name == str(QUANTIZED)
    assert not engine.can_improve()


def test_so_does_one_with_new_adapters_that_the_store_does_not_hold_yet(stored):
    open_engine(stored.store, stored.model, INT8)
    adapter = Adapter(np.full((8, 3), 0.01, np.float32), np.zeros(3, np.float32))._asdict()
    added = {PICTURE.adapter_part: adapter, OBJECT.adapter_part: adapter}
    trained = replace(stored.model, parts={**stored.model.parts, **added})
    save_graph(stored.store, trained, export_graph(trained))
    carry_over(stored.store, stored.model, trained)
    assert TunedEngine(stored.store, trained, INT8).name == str(QUANTIZED)


@pytest.mark.slow
def test_so_does_one_on_torch_whose_weights_the_store_does_not_hold_yet(stored):
    settings = EngineSettings(engine="torch", precision="fp32")
    winner = EngineTrial(plan=Plan("torch", "fp32"))
    device_folder(stored.store, stored.model).mkdir()
    choice = Choice(settings=settings, winner=winner, trials=(winner,))
    choice.write(choice_file(stored.store, stored.model, settings))
    trained = stored.retrained()
    carry_over(stored.store, stored.model, trained)
    engine = TunedEngine(stored.store, trained, settings)
    assert engine.name.startswith("torch fp32")
    assert not engine.can_improve()


def test_engines_are_checked_on_frames_that_did_not_calibrate_them(stored):
    (calibrating, _), checking = sample_frames(stored.store, stored.model)
    held = {frame.tobytes() for frame in stored.views(12, seed=0)}
    assert {frame.tobytes() for frame in checking} < held
    assert not {frame.tobytes() for frame in checking} & {x.tobytes() for x in calibrating}


@pytest.mark.slow
def test_a_deleted_cache_is_exported_again_without_torch_or_telemetry(stored):
    pytest.importorskip("ebll_ros.engines.openvino_engine", reason="openvino is not installed.")
    shutil.rmtree(stored.store.cache)
    script = """
import os, sys
import ebll_ros.perception.live_model
from ebll_ros.engines.autotune.engine import open_engine
from ebll_ros.settings.serving import EngineSettings
from ebll_ros.store.store import Store
store = Store(sys.argv[1])
settings = EngineSettings(engine="openvino", precision="int8")
print(open_engine(store, store.open_live()[0].model, settings).name)
print({"torch", "onnx", "openvino_telemetry"} & set(sys.modules))
print(os.environ["ORT_DISABLE_TELEMETRY"])
"""
    command = [sys.executable, "-c", script, str(stored.store.path)]
    assert subprocess.check_output(command, text=True).splitlines() == [
        "openvino int8",
        "set()",
        "1",
    ]


@pytest.mark.gpu
@pytest.mark.skipif(not gpu_name(), reason="There is no NVIDIA GPU.")
def test_auto_takes_the_gpu(stored):
    engine = TunedEngine(stored.store, stored.model, EngineSettings())
    engine.improve()
    assert engine.name.endswith("fp16 on the GPU")


def test_a_plan_that_was_timed_on_a_busy_machine_still_wins():
    busy = EngineTrial(plan=Plan("openvino", "int8"), seconds=5, plain_seconds=8, error=0.04)
    quiet = EngineTrial(plan=Plan("onnxruntime", "fp32"), seconds=4, plain_seconds=4)
    assert best([busy, quiet]) == busy


def test_a_rough_precision_serves_only_if_it_is_asked_for():
    rough = EngineTrial(plan=Plan("openvino", "int8"), error=0.04)
    assert "set precision to int8" in rough.held_to(EngineSettings()).fault
    assert rough.held_to(EngineSettings(precision="int8")).passed
    assert rough.model_copy(update={"error": 0.01}).held_to(EngineSettings()).passed
