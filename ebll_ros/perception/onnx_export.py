"""Exports a version as one ONNX file, with network, readout and labels, for use without ROS."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnx.compose
import onnx.parser

from ebll_ros.engines.autotune.engine import REFERENCE, open_engine
from ebll_ros.engines.graph import INPUT, OUTPUTS, load_graph
from ebll_ros.errors import EbllError
from ebll_ros.readout.calibration import LEAST_ODDS, ODDS_OF_TAUGHT
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.readout.streaming_lda import NORM_WEIGHT, SOFTNESS
from ebll_ros.store.catalog import listed
from ebll_ros.store.files import creating
from ebll_ros.store.store import Store
from ebll_ros.store.version import Version

_WHOLE_PICTURES_ONLY = (
    "The ONNX file names whole pictures, and does not look for objects in them. Give it pictures "
    "like those that were taught: crops, or the same scenery."
)

# The readout's inputs, and the operators that make its features, as `Outputs.embedding_with` does.
_PLAIN = "float[batch, size] pooled", "features = Identity(pooled)"
_ADAPTED = (
    "float[batch, size] pooled, float[batch, rows, columns, depth] grid",
    """
    adapted_channels = Slice(grid, zero, channels, channel_axis)
    unit_products = MatMul(adapted_channels, unit_weight)
    unit_inputs = Add(unit_products, unit_bias)
    unit_squares = Mul(unit_inputs, unit_inputs)
    units = ReduceMean<axes = [1, 2], keepdims = 0>(unit_squares)
    early_stages, late_stage = Split<axis = 1>(pooled, widths)
    features = Concat<axis = 1>(early_stages, units, late_stage)""",
)
# The same computation as `Scorer.answer`, in ONNX operators.
_READOUT = """
readout (INPUTS) => (float[batch, LABELS] scores, float[batch] familiarity) {
    FEATURES
    from_centre = Sub(features, centre)
    projections = MatMul(from_centre, weight)
    shifted = Sub(projections, half_mean_projections)
    logits = Div(shifted, temperature)
    shares = Softmax<axis = 1>(logits)
    object_shares = Gather<axis = 1>(shares, objects)

    winner = ArgMax<axis = 1>(logits)
    best = Squeeze(winner, second_axis)
    mean = Gather(means, best)
    offset = Sub(features, mean)
    squared = Mul(offset, offset)
    whole = ReduceSum<keepdims = 0>(squared, second_axis)
    discounted = MatMul(offset, view_directions)
    discounted_squared = Mul(discounted, discounted)
    expected = ReduceSum<keepdims = 0>(discounted_squared, second_axis)
    distance = Sub(whole, expected)
    share = Div(distance, limit)
    safe_share = Max(share, tiny)
    log_distance = Log(safe_share)
    far = Mul(log_distance, half)
    missing = Sub(mean_projections, projections)
    margin_losses = Div(missing, safe_mean_projections)
    chosen = GatherElements<axis = 1>(margin_losses, winner)
    margin_loss = Squeeze(chosen, second_axis)
    overlap = Mul(offset, mean)
    excess = MatMul(overlap, last_stage)
    mean_squared = Mul(mean, mean)
    strength = MatMul(mean_squared, last_stage)
    safe_strength = Add(strength, tiny)
    relative = Div(excess, safe_strength)
    lack = Neg(relative)
    norm_loss = Relu(lack)
    norm_term = Mul(norm_loss, norm_weight)
    novelty = Sum(margin_loss, norm_term, far)
    closeness = Neg(novelty)
    odds = Div(closeness, softness)
    lda_familiarity = Sigmoid(odds)
    shows_object = Gather(is_object, best)
    familiarity = Mul(lda_familiarity, shows_object)

    scaled = Mul(familiarity, odds_of_taught)
    taught = Add(scaled, least_odds)
    untaught = Sub(one, familiarity)
    either = Add(taught, untaught)
    chance = Div(taught, either)
    weight_of_frame = Unsqueeze(chance, second_axis)
    scores = Mul(object_shares, weight_of_frame)
}"""


def export_onnx(store: Store, version: Version, path: Path) -> None:
    """Write `version` to `path`. An existing file is never replaced."""
    model = version.model
    if not model.catalog.labels:
        raise EbllError(f"Version {version.number} knows no label, so there is nothing to export.")
    if in_scenes := [x for key, x in model.catalog.labels.items() if key in model.memory.in_scenes]:
        raise EbllError(
            f"Version {version.number} cannot be exported as ONNX. That file names whole pictures, "
            f"and {listed(in_scenes)} {'were' if in_scenes[1:] else 'was'} taught among scenery, "
            "so it would name the place and not the object. Teach from crops or with a region, or "
            "use `ebll detect`, which needs no ROS."
        )
    lda = model.readout(PICTURE).solve()
    objects = np.flatnonzero(lda.labels != BACKGROUND)
    numbers = {
        **{name: value for name, value in vars(lda).items() if name != "labels"},
        "norm_weight": NORM_WEIGHT,
        "temperature": lda.temperature * (PICTURE.temperature if model.calibrated else 1),
        "odds_of_taught": ODDS_OF_TAUGHT,
        # Odds this high leave the scores of format 1 as they were.
        "least_odds": LEAST_ODDS if model.calibrated else 1e9,
        "one": 1,
        "half": 0.5,
        "tiny": 1e-12,
        "half_mean_projections": lda.mean_projections / 2,
        "safe_mean_projections": lda.mean_projections + 1e-6,
        "softness": SOFTNESS,
        "is_object": lda.labels != BACKGROUND,
    }
    constants = {name: np.asarray(value, np.float32) for name, value in numbers.items()}
    constants |= {"objects": objects, "second_axis": np.array([1])}

    network = onnx.load_from_string(load_graph(store, model))
    adapter, size = model.adapter(PICTURE), model.architecture.image_size
    inputs, features = _PLAIN
    if adapter.units:
        inputs, features = _ADAPTED
        # Measured on the network, since a store of format 1 may not record it.
        early = open_engine(store, model, REFERENCE).run(np.zeros((1, size, size, 3), "u1")).early
        sizes = {"zero": 0, "channels": len(adapter.weight), "channel_axis": 3}
        constants |= {name: np.array([each]) for name, each in sizes.items()}
        constants |= {"widths": np.array([early, len(lda.centre) - adapter.units - early])}
        constants |= {"unit_weight": adapter.weight, "unit_bias": adapter.bias}
    text = _READOUT.replace("INPUTS", inputs).replace("FEATURES", features)
    text = text.replace("LABELS", str(len(objects)))
    readout = onnx.helper.make_model(
        onnx.parser.parse_graph(text),
        ir_version=network.ir_version,
        opset_imports=network.opset_import,
    )
    readout.graph.initializer.extend(
        onnx.numpy_helper.from_array(value, name) for name, value in constants.items()
    )
    links = list(zip(OUTPUTS, (each.name for each in readout.graph.input), strict=False))
    whole = onnx.compose.merge_models(network, readout, links, outputs=["scores", "familiarity"])
    names = [model.catalog.labels[label] for label in lda.labels[objects].tolist()]
    about = {
        "labels": json.dumps(names, ensure_ascii=False),
        "preprocessing": f"{INPUT}: N x {size} x {size} x 3 bytes, RGB. Squash the whole picture "
        "to that size with antialiasing (INTER_AREA). The graph normalises it.",
        "outputs": "scores has a column for each of labels. Below a familiarity of 0.5, the "
        "picture shows none of them.",
        "limits": _WHOLE_PICTURES_ONLY,
        "version": f"{store.id}:{version.number}",
    }
    onnx.helper.set_model_props(whole, about)
    with creating(path) as file:
        file.write(whole.SerializeToString())
