"""The network that a new store starts from. It cannot change once the store exists."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from ebll_ros.settings.base import Settings


class ModelSettings(Settings):
    backbone: str = Field(
        "resnet18.a1_in1k",
        min_length=1,
        description="The pretrained network: any timm name, or vgg16 or alexnet from torchvision.",
    )
    weights: str = Field(
        "",
        description="A safetensors file of your own weights for the backbone, or random. "
        "Empty: download the pretrained weights.",
    )
    image_size: int = Field(
        224, ge=32, le=1024, description="Frames are squashed to a square of this many pixels."
    )
    split: Literal["auto", "pooled", "last_stage"] = Field(
        "auto",
        description="Which layers come after the features that EBLL protects. pooled: none. "
        "last_stage: the last stage. auto: the fully connected layers of vgg16 and alexnet, and "
        "none of any other backbone.",
    )
    embedding: Literal["auto", "last_stage", "all_stages"] = Field(
        "auto",
        description="The stages whose pooled outputs the readout sees. "
        "auto: all of them, but only the last of a ViT, vgg16 or alexnet.",
    )
    keep_imagenet: bool = Field(
        False,
        description="Keep the pretrained ImageNet head as task 0, and protect it in training.",
    )


class Architecture(BaseModel):
    """Together with the weights, this decides the embedding.

    `split` counts the stages in the shared layers T, and `embedded_stages` counts the last stages
    that the readout sees. The fields are hashed into `network_key`, so adding one would change the
    key of every existing store.
    """

    model_config = ConfigDict(frozen=True)

    backbone: str
    image_size: int
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    split: int = 0
    embedded_stages: int = 1
