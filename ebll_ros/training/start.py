"""Starts the training process. It lowers its priority first, since its imports take a second."""

import gc

from ebll_ros.child import child_main
from ebll_ros.priority import take_share
from ebll_ros.progress import Progress


def _start(arguments: list[str], progress: Progress) -> None:
    *others, share = arguments
    take_share(float(share))
    # At Python's default, collecting garbage adds a second to the imports.
    gc.set_threshold(20_000)
    from ebll_ros.training.process import train

    train(others, progress)


if __name__ == "__main__":
    child_main(_start)
