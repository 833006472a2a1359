"""The network that a new store starts from. It cannot change once the store exists."""

import re
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ebll_ros.errors import EbllError
from ebll_ros.settings.base import Settings

DEFAULT_BACKBONE = "mobilenetv3_large_100.ra_in1k"
RANDOM = "random"
_USUAL_IMAGE_SIZE = 224


class ModelSettings(Settings):
    backbone: str = Field(
        DEFAULT_BACKBONE,
        min_length=1,
        description="The pretrained network: any timm name, or vgg16 or alexnet from torchvision.",
    )
    weights: str = Field(
        "",
        description="A safetensors file of your own weights for the backbone, or random. "
        "Empty: download the pretrained weights.",
    )
    image_size: int = Field(
        160,
        ge=32,
        le=1024,
        description="Frames are squashed to a square of this many pixels. With any other backbone "
        f"than the default one, the default is {_USUAL_IMAGE_SIZE}.",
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

    @model_validator(mode="after")
    def _size_for_backbone(self) -> "ModelSettings":
        """The default size was chosen for the default backbone. Most others are trained at 224."""
        if self.backbone != DEFAULT_BACKBONE and "image_size" not in self.model_fields_set:
            # Written past pydantic, so that it still counts as not given.
            vars(self)["image_size"] = _USUAL_IMAGE_SIZE
        return self


class Architecture(BaseModel):
    """Together with the weights, this decides the embedding.

    `split` counts the stages in the shared layers T, and `embedded_stages` counts the last stages
    that the readout sees. The fields are hashed into `graph_key`, so adding one would change the
    key of every existing store.
    """

    model_config = ConfigDict(frozen=True)

    backbone: str
    image_size: int
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    split: int = 0
    embedded_stages: int = 1

    def check(self) -> None:
        """For one that comes from another machine."""
        ModelSettings.parse({"image_size": self.image_size})
        # timm would take a name such as hf-hub:owner/model as a place to download from.
        if not re.fullmatch(r"[\w.-]+", self.backbone):
            raise EbllError(f"{self.backbone!r} is not the plain name of a backbone.")
