"""A network's activation ranges on the workstation's frames. Robots get them, and no picture."""

from pathlib import Path

from ebll_ros.child import child_main, run_child
from ebll_ros.engines.autotune.samples import StoredRanges, has_frames, ranges_file, sample_frames
from ebll_ros.engines.graph import load_graph, network_from, network_text
from ebll_ros.progress import Progress
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store


def measure_ranges(store: Store, model: ModelState) -> None:
    """Into the cache, unless they are there already, or the store has too few frames."""
    if not ranges_file(store, model).exists() and has_frames(store):
        run_child(__name__, [str(store.path), network_text(model)])


def _measure(arguments: list[str], progress: Progress) -> None:
    from ebll_ros.engines.quantization.quantize import activation_ranges

    store = Store(Path(arguments[0]))
    model = network_from(store.blobs, arguments[1])
    calibration, _ = sample_frames(store, model)
    if calibration:
        ranges = activation_ranges(load_graph(store, model), calibration.frames)
        StoredRanges(ranges=ranges).write(ranges_file(store, model))


if __name__ == "__main__":
    child_main(_measure)
