"""Makes a new store's first model, which has been taught nothing."""

import numpy as np
import torch
from torch import Tensor, nn

from ebll_ros.errors import EbllError
from ebll_ros.images.augment import augmented
from ebll_ros.images.drawn import draw_object
from ebll_ros.model.backbones import Backbone, explaining_refusal, open_backbone
from ebll_ros.model.network import Network, arrays_of, pool
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.statistics import ClassStatistics
from ebll_ros.settings.model import RANDOM, Architecture, ModelSettings
from ebll_ros.store.catalog import PRETRAINED_TASK
from ebll_ros.store.label_parts import PRIOR
from ebll_ros.store.model_state import Arrays, ModelState

_OBJECTS, _VIEWS = 8, 4


def new_model(settings: ModelSettings) -> ModelState:
    name, size = settings.backbone, settings.image_size
    backbone = open_backbone(name, size, settings.weights)
    pictures = _drawn_views(size)
    if settings.weights == RANDOM and backbone.pre_logits:
        _settle_batch_norm(backbone, pictures.flatten(0, 1))
    if settings.keep_imagenet:
        backbone = _up_to_classifier(backbone, pictures[0] / 255)
    architecture = _architecture(settings, backbone)
    network = Network(architecture, backbone.stages)
    with explaining_refusal(name, size):
        by_object = [network.run(views, 0, len(network.stages))[1] for views in pictures]
    embeddings = torch.stack([network.features(pooled).embedding for pooled in by_object])
    dimension, last = embeddings.shape[2], by_object[0][-1].shape[1]
    prior = {
        "spread": embeddings.var(1).sum(1).mean()[None].numpy(),
        "early": np.array([dimension - last]),
    }
    parts = {**network.parts(), PRIOR: prior}
    if settings.keep_imagenet:
        parts[f"head.{PRETRAINED_TASK}"] = _pretrained_head(backbone, name, last)
    return ModelState(architecture, parts, LabelMemory({PICTURE: ClassStatistics.empty(dimension)}))


def _architecture(settings: ModelSettings, backbone: Backbone) -> Architecture:
    split = {"auto": backbone.fc_stages, "pooled": 0, "last_stage": 1}
    embedded = {
        "auto": backbone.embedded_stages,
        "last_stage": 1,
        "all_stages": len(backbone.stages),
    }
    return Architecture(
        backbone=settings.backbone,
        image_size=settings.image_size,
        mean=backbone.mean,
        std=backbone.std,
        split=split[settings.split],
        embedded_stages=embedded[settings.embedding],
    )


def _drawn_views(size: int) -> Tensor:
    """Objects x views x 3 x size x size. They show how much a backbone's features vary by view."""
    rng = np.random.default_rng(0)
    views = [
        [augmented(draw_object(index, rng, (size, size)), rng) for _ in range(_VIEWS)]
        for index in range(_OBJECTS)
    ]
    return torch.tensor(np.array(views)).movedim(-1, 2).float()


@torch.no_grad()
def _settle_batch_norm(backbone: Backbone, pictures: Tensor) -> None:
    """Set BatchNorm's statistics from `pictures`. Without them a random MobileNet outputs zeros."""
    chain = nn.Sequential(*backbone.stages)
    for module in chain.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.train().momentum = 1.0
    mean, std = (torch.tensor(each).view(3, 1, 1) for each in (backbone.mean, backbone.std))
    chain((pictures / 255 - mean) / std)
    chain.eval()


@torch.no_grad()
def _up_to_classifier(backbone: Backbone, pictures: Tensor) -> Backbone:
    """Add a stage of the layers that come just before the pretrained classifier, if it has any."""
    if not backbone.pre_logits:
        return backbone
    stage, maps = backbone.pre_logits(), nn.Sequential(*backbone.stages)(pictures)
    without, features = pool(maps), stage(maps)
    if without.shape == features.shape and torch.allclose(without, features, atol=1e-5):
        return backbone
    stages = [*backbone.stages, stage]
    return backbone._replace(stages=stages, fc_stages=1, embedded_stages=len(stages))


def _pretrained_head(backbone: Backbone, name: str, inputs: int) -> Arrays:
    classifier = backbone.classifier
    if not (isinstance(classifier, nn.Linear) and classifier.in_features == inputs):
        raise EbllError(f"{name} has no linear ImageNet head to keep: turn keep_imagenet off.")
    # Its classes are not labels, so they take negative IDs, which no label has.
    return {**arrays_of(classifier), "labels": -1 - np.arange(classifier.out_features)}
