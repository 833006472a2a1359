"""How the classifier computes its answers."""

from typing import Literal

from pydantic import Field

from ebll_ros.settings.base import Settings

FALSE_NAMES = 0.05
"""By default, a report suggests the strictness at which this share of strangers gets a name."""


class EngineSettings(Settings):
    engine: Literal["auto", "onnxruntime", "openvino", "tensorrt", "torch"] = Field(
        "auto",
        description="The library that runs the network. auto takes the fastest that works here.",
    )
    precision: Literal["auto", "fp32", "fp16", "bf16", "int8"] = Field(
        "auto",
        description="The number format of inference. auto takes the fastest whose results agree "
        "with fp32.",
    )
    threads: int = Field(1, ge=1, le=256, description="CPU threads for inference.")


class UnknownSettings(Settings):
    strictness: float = Field(
        0.5,
        ge=0,
        le=1,
        description="A frame whose familiarity is below this reads as unknown. Raise it if objects "
        "that were never taught get names, and lower it if taught ones are missed.",
    )


class DecisionSettings(UnknownSettings):
    """The settings that decide which answer is published, and that the gate therefore follows."""

    task: str = Field(
        "",
        description="A task's name: only that task's own head answers. Empty: all labels compete.",
    )
    pick_task: bool = Field(
        False,
        description="For each frame, the task whose autoencoder reconstructs it best answers with "
        "its own head. Needs tasks taught with the method ebll-separate.",
    )


class AnswerSettings(DecisionSettings):
    top_k: int = Field(5, ge=1, le=100, description="How many guesses each answer lists.")
