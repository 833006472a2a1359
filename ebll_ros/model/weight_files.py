"""Loads a user's own weights from a file into a backbone."""

import sys
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from ebll_ros.errors import EbllError


def load_weights(whole: Any, name: str, path: Path) -> None:
    """The file's classifier may have any number of classes, or be absent."""
    expected = f"Expected a safetensors file with the state dict of {name}."
    try:
        state = safetensors.torch.load_file(path)
    except (OSError, SafetensorError) as error:
        raise EbllError(f"Cannot read the weights {path}: {error}. {expected}") from error
    try:
        if _shapes(state) != _shapes(whole.state_dict()):
            # timm's own converter renames a publisher's keys, and resizes position embeddings.
            convert = getattr(sys.modules[type(whole).__module__], "checkpoint_filter_fn", None)
            state = convert(state, whole) if convert else state
            _resize_classifier(whole, state)
        whole.load_state_dict(state)
    except Exception as error:  # A converter may raise anything on another network's weights.
        cause = str(error).split("\n\t")[-1][:200]
        raise EbllError(f"{path} does not fit the backbone: {cause} {expected}") from error


def _shapes(state: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {key: value.shape for key, value in state.items()}


def _resize_classifier(whole: Any, state: dict[str, Tensor]) -> None:
    """Give `whole` as many classes as `state` has."""
    if not hasattr(whole, "pretrained_cfg"):
        *_, (key, last) = whole.classifier.named_children()
        classes = len(state.get(f"classifier.{key}.weight", ()))
        whole.classifier[-1] = nn.Linear(last.in_features, classes) if classes else nn.Identity()
        return
    names = whole.pretrained_cfg["classifier"]
    classes = len(state.get(f"{names if isinstance(names, str) else names[0]}.weight", ()))
    if classes != whole.num_classes:
        whole.reset_classifier(classes)
