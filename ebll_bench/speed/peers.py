"""The peers: stock runtimes with our network, in floating point and in their own int8.

`prepare_peers` has this module run as a child process, which exports and quantises the network.
"""

import importlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from ebll_bench.speed.stock_runtimes import RUNTIMES, opencv_preprocessing
from ebll_ros.child import child_main, run_child
from ebll_ros.engines.autotune.trial import disagreement, feature_errors
from ebll_ros.engines.machine import cpu_flags
from ebll_ros.images.frame import Rgb
from ebll_ros.progress import Progress, silent
from ebll_ros.readout.readout import PICTURE, Readout
from ebll_ros.readout.scores import Scorer
from ebll_ros.readout.statistics import ClassStatistics, Floats, Ids
from ebll_ros.runtimes import import_onnxruntime, import_openvino
from ebll_ros.store.store import Store

_CALIBRATION_PICTURES = 32
_PICTURES_FILE = "pictures.npz"
_PEERS_FILE = "peers.json"


class Int8Agreement(BaseModel):
    """How close an int8 peer is to fp32, on pictures that it was not calibrated on.

    The errors are distances between features, as a share of their length. `same_best_guess` is
    the share of pictures that a readout, fitted on fp32 features, names alike from both.
    `within_tolerance` says whether our classifier would accept an engine with these errors.
    """

    pictures: int
    feature_error: float
    worst_feature_error: float
    same_best_guess: float
    within_tolerance: bool


class Peer(BaseModel):
    runtime: str
    graph: str
    agreement: Int8Agreement | None = None


class Peers(BaseModel):
    """By name. `left_out` says why a peer cannot be run here."""

    ready: dict[str, Peer] = {}
    left_out: dict[str, str] = {}


def prepare_peers(
    store: Store, pictures: Mapping[str, Sequence[Rgb]], folder: Path, check: Callable[[], None]
) -> Peers:
    """`pictures` are by label. Half of them calibrate int8, and the others check it."""
    labels = [number for number, group in enumerate(pictures.values(), 1) for _ in group]
    pixels = np.stack([picture for group in pictures.values() for picture in group])
    np.savez(folder / _PICTURES_FILE, pixels=pixels, labels=labels)
    run_child(__name__, [str(store.path), str(folder)], silent, check)
    return Peers.model_validate_json((folder / _PEERS_FILE).read_text())


def _quantize_with_onnxruntime(graph: Path, pictures: Sequence[Floats]) -> Path:
    """Static quantisation, with the steps and options that onnxruntime's guide gives."""
    import_onnxruntime()
    quantization = importlib.import_module("onnxruntime.quantization")
    feeds = iter([{"x": picture} for picture in pictures])
    flags = cpu_flags()

    class Reader:
        def get_next(self) -> dict[str, Floats] | None:
            return next(feeds, None)

    optimised = graph.with_name("optimised.onnx")
    path = graph.with_name("int8.onnx")
    quantization.quant_pre_process(str(graph), str(optimised), skip_symbolic_shape=True)
    quantization.quantize_static(
        str(optimised),
        str(path),
        Reader(),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        # Without VNNI, x86 overflows on weights that use all eight bits.
        reduce_range="sse2" in flags and not flags & {"avx_vnni", "avx512_vnni"},
    )
    return path


def _quantize_with_nncf(graph: Path, pictures: Sequence[Floats]) -> Path:
    """NNCF's post-training quantisation, at its defaults."""
    openvino = import_openvino()
    # NNCF reports its use over the network, unless this package is missing or NNCF_CI is set.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    os.environ["NNCF_CI"] = "1"
    nncf = importlib.import_module("nncf")
    network = openvino.Core().read_model(graph)
    path = graph.with_name("int8.xml")
    quantized = nncf.quantize(network, nncf.Dataset(pictures), subset_size=len(pictures))
    openvino.save_model(quantized, path, compress_to_fp16=False)
    return path


# For each runtime, the package that quantises for it, and how.
_QUANTIZERS = {
    "onnxruntime": ("onnxruntime", _quantize_with_onnxruntime),
    "openvino": ("nncf", _quantize_with_nncf),
}


def _features(runtime: str, graph: Path, pictures: Sequence[Floats]) -> Floats:
    forward = RUNTIMES[runtime](str(graph), 1)
    return np.stack([np.array(forward(picture)[1][0], np.float32) for picture in pictures])


def _agreement(features: Floats, exact: Floats, scorer: Scorer) -> Int8Agreement:
    errors = feature_errors(features, exact)
    guesses = [scorer.answer(each, 1).labels for each in (features, exact)]
    return Int8Agreement(
        pictures=len(errors),
        feature_error=round(float(errors.mean()), 4),
        worst_feature_error=round(float(errors.max()), 4),
        same_best_guess=round(float(np.mean(guesses[0] == guesses[1])), 4),
        within_tolerance=not disagreement(errors),
    )


def _build_peers(graph: Path, pictures: list[Floats], labels: Ids) -> Peers:
    fitting = pictures[::2]
    checking = pictures[1::2]
    peers = Peers()
    exact = _features("onnxruntime", graph, pictures)
    scorer = Scorer(Readout(PICTURE, ClassStatistics.of(exact[::2], labels[::2])), 0.0)
    order = np.random.default_rng(0).permutation(len(fitting))
    calibration = [fitting[index] for index in order[:_CALIBRATION_PICTURES]]
    for runtime, (package, quantize) in _QUANTIZERS.items():
        name = f"{runtime}_int8"
        if not find_spec(runtime):
            peers.left_out |= dict.fromkeys((runtime, name), f"{runtime} is not installed.")
            continue
        peers.ready[runtime] = Peer(runtime=runtime, graph=str(graph))
        if not find_spec(package):
            peers.left_out[name] = f"The optional package {package} is not installed."
            continue
        try:
            path = quantize(graph, calibration)
            agreement = _agreement(_features(runtime, path, checking), exact[1::2], scorer)
        except Exception as error:  # A quantiser may fail in any way on a network new to it.
            peers.left_out[name] = f"Quantisation failed. {type(error).__name__}: {error}"
        else:
            peers.ready[name] = Peer(runtime=runtime, graph=str(path), agreement=agreement)
    return peers


def _main(arguments: list[str], progress: Progress) -> None:
    from ebll_bench.speed.plain_model import export_plain

    model = Store(arguments[0]).open_live()[0].model
    folder = Path(arguments[1])
    saved: Any = np.load(folder / _PICTURES_FILE)
    pictures = list(map(opencv_preprocessing(model.architecture), saved["pixels"]))
    export_plain(model, folder / "plain.onnx")
    peers = _build_peers(folder / "plain.onnx", pictures, saved["labels"])
    (folder / _PEERS_FILE).write_text(peers.model_dump_json())


if __name__ == "__main__":
    child_main(_main)
