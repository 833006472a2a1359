"""The learning-rate schedule of the locator, the adapters and the network."""

import math


def cosine_schedule(step: int, total: int, warm_up_steps: float) -> float:
    """The share of the peak learning rate: a linear warm-up, and a cosine decay."""
    rise = min(1, (step + 1) / warm_up_steps)
    return rise * (1 + math.cos(math.pi * step / total)) / 2
