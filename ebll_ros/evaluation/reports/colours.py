"""The colour of an accuracy, which the HTML page and the console share."""

from matplotlib import colormaps
from matplotlib.colors import to_hex

_COLOURS = colormaps["cividis"]
"""A colour map designed to look the same with and without red-green colour blindness."""
_WHITE_TEXT_BELOW = 0.47


def colours_of(accuracy: float) -> dict[str, str]:
    """By their CSS properties."""
    text = "#fff" if accuracy < _WHITE_TEXT_BELOW else "#000"
    return {"background": to_hex(_COLOURS(float(accuracy))), "color": text}
