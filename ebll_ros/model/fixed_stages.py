"""The stages of ResNets, ViTs, AlexNet and VGG-16, which are laid out by hand.

Stores hold each stage's weights under the names that these layouts give them, so the layouts must
not change. Every other network is cut by `traced_stages`.
"""

from typing import Any

from torch import Tensor, nn


def resnet_stages(whole: Any) -> list[nn.Module]:
    stem = nn.Sequential(whole.conv1, whole.bn1, whole.act1, whole.maxpool, whole.layer1)
    return [stem, whole.layer2, whole.layer3, whole.layer4]


def torchvision_stages(whole: Any) -> list[nn.Module]:
    """Of AlexNet or VGG-16: a stage up to each pooling layer, and one of fc6 and fc7."""
    stages: list[nn.Module] = []
    layers: list[nn.Module] = []
    for layer in whole.features:
        layers.append(layer)
        if isinstance(layer, nn.MaxPool2d):
            stages.append(nn.Sequential(*layers))
            layers = []
    # ONNX has no adaptive pooling to a size that does not divide the map's.
    resize = nn.Upsample(whole.avgpool.output_size, mode="bilinear")
    return [*stages, nn.Sequential(resize, nn.Flatten(), *whole.classifier[:-1])]


class _Tokens(nn.Module):
    """A ViT up to its first block."""

    def __init__(self, whole: Any) -> None:
        super().__init__()
        self.whole = whole

    def forward(self, images: Tensor) -> Tensor:
        tokens: Tensor = self.whole(images)
        return tokens


def vit_stages(whole: Any) -> list[nn.Module]:
    """The last stage holds two blocks, so that training it costs no more than a ResNet's."""
    blocks, norm = list(whole.blocks), whole.norm
    whole.blocks, whole.norm = nn.Identity(), nn.Identity()
    whole.forward = whole.forward_features
    half = len(blocks) // 2
    return [
        _Tokens(whole),
        nn.Sequential(*blocks[:half]),
        nn.Sequential(*blocks[half:-2]),
        nn.Sequential(*blocks[-2:], norm),
    ]
