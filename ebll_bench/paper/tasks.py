"""A data set as one task, whose photos have been through the frozen stages."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ebll_bench.accuracy.problem import Pictures, cut_off_a_third, load
from ebll_bench.paper.network import Pretrained
from ebll_ros.images.augment import augmented
from ebll_ros.images.frame import Rgb
from ebll_ros.masks.lesson import spread_out
from ebll_ros.progress import Progress, counted
from ebll_ros.sources.folders.datasets import Dataset, read_dataset
from ebll_ros.sources.folders.photos import Photo

_MOST_TAUGHT, _MOST_TESTED = 720, 1200


class Task(NamedTuple):
    """`views` are photos x views x C x H x W. Labels count from 1."""

    views: Tensor
    labels: Tensor
    test: Tensor
    test_labels: Tensor


def photos_of(folder: Path, validation: bool, progress: Progress) -> Dataset:
    """A set with no photos to test on gives a third for that, and validation never sees those."""
    listed = read_dataset(folder)
    has_test = bool(listed.test or listed.validation)
    dataset = load(folder, validation or not has_test, progress)
    train, test = dataset.train, dataset.test
    if validation and not has_test:
        train, test = cut_off_a_third(train, None)
    train = [each for each in train if each.annotation.label]
    return dataset._replace(train=_at_most(train, _MOST_TAUGHT), test=_at_most(test, _MOST_TESTED))


def _at_most(photos: list[Photo], most: int) -> list[Photo]:
    return [photos[row] for row in spread_out(range(len(photos)), most)]


def task_of(dataset: Dataset, network: Pretrained, views: int, progress: Progress) -> Task:
    """Each photo has so many fixed `views`, itself included, as in the paper."""
    size, rng = network.model.architecture.image_size, np.random.default_rng(0)
    names = sorted({each.annotation.label for each in (*dataset.train, *dataset.test)})

    def pictures(photos: Sequence[Photo], copies: int) -> Iterator[Rgb]:
        own = Pictures([each.path for each in photos], size)
        for picture in counted(own, "running the frozen stages", len(own), progress):
            yield picture
            yield from (augmented(picture, rng) for _ in range(copies))

    def labels(photos: Sequence[Photo]) -> Tensor:
        return torch.tensor([1 + names.index(each.annotation.label) for each in photos])

    taught = network.frozen_outputs(pictures(dataset.train, views - 1))
    return Task(
        taught.view(-1, views, *taught.shape[1:]),
        labels(dataset.train),
        network.frozen_outputs(pictures(dataset.test, 0)),
        labels(dataset.test),
    )
