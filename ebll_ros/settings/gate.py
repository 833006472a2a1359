"""How much worse than the live version a candidate may be."""

from pydantic import Field

from ebll_ros.settings.base import Settings


class GateSettings(Settings):
    """A candidate is refused when a loss is both larger than the tolerance and beyond chance."""

    gate_tolerance: float = Field(
        0.02,
        ge=0,
        le=1,
        description="The share of the holdout frames that a new version may lose. With 1, the gate "
        "accepts every version.",
    )
    gate_confidence: float = Field(
        0.9,
        ge=0.5,
        lt=1,
        description="How sure the gate must be that a loss is not chance. A lower value refuses "
        "more versions.",
    )
    gate_resemblance: float = Field(
        0.8,
        ge=0,
        le=1,
        description="A training is refused if the last stage's features before and after it "
        "correlate less than this.",
    )
