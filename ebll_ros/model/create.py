"""A model that has been taught nothing."""

import numpy as np
import torch
from torch import nn

from ebll_ros.errors import EbllError
from ebll_ros.images.augment import augmented
from ebll_ros.images.drawn import draw_object
from ebll_ros.model.backbones import open_backbone
from ebll_ros.model.network import Network, arrays_of
from ebll_ros.readout.statistics import ClassStatistics
from ebll_ros.readout.streaming_lda import PRIOR
from ebll_ros.settings.model import Architecture, ModelSettings
from ebll_ros.store.catalog import PRETRAINED_TASK
from ebll_ros.store.model_state import ModelState

_OBJECTS, _VIEWS = 8, 4


def new_model(settings: ModelSettings) -> ModelState:
    name, size = settings.backbone, settings.image_size
    backbone = open_backbone(name, size, settings.weights)
    split = {"auto": backbone.fc_stages, "pooled": 0, "last_stage": 1}[settings.split]
    embedded = {
        "auto": backbone.embedded_stages,
        "last_stage": 1,
        "all_stages": len(backbone.stages),
    }
    architecture = Architecture(
        backbone=name,
        image_size=size,
        mean=backbone.mean,
        std=backbone.std,
        split=split,
        embedded_stages=embedded[settings.embedding],
    )
    network = Network(architecture, backbone.stages)
    try:
        examples = _examples(network, size)
    except RuntimeError as error:
        raise EbllError(f"{name} cannot take an image_size of {size}: choose a larger.") from error
    spread = examples.var(1).sum(1).mean()
    pooled = network.run(torch.zeros(1, 3, size, size), 0, len(network.stages))[1]
    early = examples.shape[2] - pooled[-1].shape[1]
    parts = {**network.parts(), PRIOR: {"spread": spread[None].numpy(), "early": np.array([early])}}
    if settings.keep_imagenet:
        if not isinstance(backbone.classifier, nn.Linear):
            raise EbllError(f"{name} has no ImageNet head to keep: turn keep_imagenet off.")
        # Its classes are not labels, so they take IDs that no label has.
        classes = -1 - np.arange(backbone.classifier.out_features)
        parts[f"head.{PRETRAINED_TASK}"] = {**arrays_of(backbone.classifier), "labels": classes}
    return ModelState(architecture, parts, ClassStatistics.empty(examples.shape[2]))


def _examples(network: Network, size: int) -> torch.Tensor:
    """Embeddings of drawn objects, by object and view. They show how far views vary."""
    rng, embeddings = np.random.default_rng(0), []
    for index in range(_OBJECTS):
        views = [augmented(draw_object(index, rng, (size, size)), rng) for _ in range(_VIEWS)]
        embeddings.append(network(torch.tensor(np.stack(views)).permute(0, 3, 1, 2).float()))
    return torch.stack(embeddings)
