import threading
import time
from contextlib import closing

import psutil
import pytest

from ebll_ros.engines.autotune import tuning
from ebll_ros.engines.autotune.engine import REFERENCE
from ebll_ros.images.drawn import object_name
from ebll_ros.perception.live_model import LiveModel
from ebll_ros.settings.serving import AnswerSettings, EngineSettings

INT8 = EngineSettings(engine="onnxruntime", precision="int8")


def following(stored, settings):
    live = LiveModel(stored.store, settings, AnswerSettings)
    assert live.follow()
    return closing(live)


def labels(live, frames):
    return [answer.label for answer in live.current.recognise(frames, AnswerSettings())]


@pytest.fixture
def gate(monkeypatch):
    """Holds each compilation back until it is set."""
    opened, run_child = threading.Event(), tuning.run_child

    def held(*arguments):
        opened.wait()
        run_child(*arguments)

    monkeypatch.setattr(tuning, "run_child", held)
    yield opened
    opened.set()


def test_answers_come_before_calibration_and_a_quick_version_compiles_nothing(
    stored, gate, monkeypatch
):
    frames, names = stored.views(3, seed=0), [object_name(i) for i in range(3)]
    with following(stored, INT8) as live:
        assert labels(live, frames) == names
        assert live.current.engine.name == "onnxruntime fp32"
        gate.set()
        while live.current.engine.name != "onnxruntime int8":
            assert labels(live, frames) == names
            time.sleep(0.02)
        engine = live.current.engine
        monkeypatch.delattr(tuning, "run_child")
        number = stored.teach()
        assert live.follow()
        assert (live.current.version.number, live.current.engine) == (number, engine)
        assert not engine.can_improve()
        assert labels(live, frames) == names


def test_the_old_version_serves_until_the_pointer_moves(stored):
    with following(stored, REFERENCE) as live:
        old = live.current
        assert not live.follow()
        number = stored.commit(stored.retrained())
        live.prepare(number)
        assert live.current is old
        assert live.follow()
        assert live.current.version.number == number
        assert live.current.engine is not old.engine


def test_closing_ends_a_compilation_and_records_nothing(stored):
    before = set(psutil.Process().children())
    with following(stored, INT8):
        while not (started := set(psutil.Process().children()) - before):
            time.sleep(0.005)
    assert not any(child.is_running() for child in started)
    assert not list(stored.store.cache.glob("*/*/*.json"))
