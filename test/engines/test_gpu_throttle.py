from ebll_ros.engines.gpu_throttle import LatencyMonitor, yielding
from ebll_ros.progress import silent
from ebll_ros.store.store import Store


def warmed(store):
    monitor = LatencyMonitor(store)
    for _ in range(30):
        monitor.record(0.002)
    return monitor


def test_training_rests_while_frames_are_slow_and_then_recovers(tmp_path):
    store, rests, steps = Store(tmp_path), [], []
    monitor = warmed(store)
    with yielding(store, lambda *step: steps.append(step), rests.append) as progress:

        def rested(latency, count):
            rests.clear()
            for _ in range(count):
                monitor.record(latency)
                progress("training", 1, 2)
            return len(rests)

        assert rested(0.0025, 5) == 0
        assert rested(0.01, 40) == 40
        assert 0 < rested(0.002, 20) < 20
        assert rested(0.002, 5) == 0
    assert steps == [("training", 1, 2)] * 70


def test_nothing_is_written_unless_a_training_runs(tmp_path):
    store = Store(tmp_path)
    with yielding(store, silent):
        pass
    warmed(store).record(1.0)
    assert not list(store.cache.iterdir())
