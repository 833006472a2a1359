"""How 16-bit images are read. A store keeps this with its versions, so that all readers agree."""

from typing import TypeAlias

from pydantic import Field, field_validator

from ebll_ros.settings.base import Settings

PixelRange: TypeAlias = tuple[int, int] | None
"""The 16-bit values that are black and white. None: it is not set, so all 16 bits count."""


class PixelSettings(Settings):
    pixel_range: list[int] = Field(
        [],
        description="The values that are black and white in 16-bit images, such as [0, 4095] for "
        "a 12-bit camera. The store keeps it for every node and command. Empty: the store's, "
        "which is [0, 65535] at first.",
    )

    @field_validator("pixel_range")
    @classmethod
    def _is_a_range(cls, ends: list[int]) -> list[int]:
        if ends and not (len(ends) == 2 and 0 <= ends[0] < ends[1] < 2**16):
            raise ValueError("expected [black, white], in rising order and from 0 to 65535")
        return ends

    def range_or(self, stored: PixelRange) -> PixelRange:
        return (self.pixel_range[0], self.pixel_range[1]) if self.pixel_range else stored
