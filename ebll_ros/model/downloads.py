"""Where the libraries keep the pretrained weights that they have downloaded."""

from pathlib import Path

import timm
import torch
import torchvision
from huggingface_hub import try_to_load_from_cache

from ebll_ros.model.backbones import FROM_TORCHVISION


def cached_weights(backbone: str) -> Path | None:
    """The backbone's weights file, if it has been downloaded. This needs no connection."""
    if backbone in FROM_TORCHVISION:
        url = torchvision.models.get_model_weights(backbone).DEFAULT.url
        path = Path(torch.hub.get_dir(), "checkpoints", Path(url).name)
        return path if path.exists() else None
    config = timm.models.get_pretrained_cfg(backbone)
    found = (
        config
        and config.hf_hub_id
        and try_to_load_from_cache(config.hf_hub_id, "model.safetensors")
    )
    return Path(found) if found and isinstance(found, str) else None
