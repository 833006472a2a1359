"""Step 2: trains the box network on the default backbone's frozen cells.

usage: scripts/env python scripts/pretrain/fit_box_network.py PHOTOS WORK
It writes the ONNX files in ebll_ros/pretrained/. WORK keeps the cells, about 4 GB of them.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from backbone import default_engine
from box_model import GRID, SUBCELLS, MaskDecoder, Trunk, export
from photos import read_photos
from pictures import PictureMaker
from torch import Tensor, nn
from torch.nn import functional

from ebll_ros.images.boxes import box_of, cell_centres, coverage

_SHARDS, _PICTURES_IN_A_SHARD = 12, 4000
_EPOCHS, _BATCH, _RATE = 5, 48, 4e-3
_LEAST_PIXELS, _LEAST_COVERAGE = 100, 0.25
_PROMPT_ERROR = 0.13
"""The deviation of each side of a prompt, as a share of the object's size."""
_PART_PROMPTS = 0.3
"""The share of prompts that hold only a part of the object. Its whole mask is still asked for."""

Batch = dict[str, Tensor]


class TrainedBoxNetwork(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.trunk, self.decoder = Trunk(channels), MaskDecoder()
        self.places = torch.tensor(cell_centres(GRID))

    def forward(self, cells: Tensor, prompts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features, logits, extents = self.trunk(cells.unflatten(1, (GRID, GRID)))
        boxes = self.places.repeat(1, 2) + extents / GRID
        return logits, boxes, self.decoder(features, self.places, prompts)


def _targets(ids: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Each cell's box and its weight in the loss, and one object's box and mask."""
    boxes = np.tile(np.float32((0, 0, 1, 1)), (GRID**2, 1))
    claims, weights = np.zeros((2, GRID**2), np.float32)
    masks = [ids == each for each in np.flatnonzero(np.bincount(ids.ravel()) > _LEAST_PIXELS)[1:]]
    for mask in masks:
        shares = coverage(mask, GRID)
        shares /= shares.max()
        rows = shares > np.maximum(claims, _LEAST_COVERAGE)
        boxes[rows], claims[rows] = box_of(mask), shares[rows]
        weights[rows] = shares[rows] / np.sqrt(shares.sum())
    mask, box = np.zeros(ids.shape, bool), np.float32((0.3, 0.3, 0.7, 0.7))
    if masks:
        # The search prompts with objects that are in the middle of their windows.
        odds = np.array([each[40:120, 40:120].sum() + 10.0 for each in masks])
        mask = masks[rng.choice(len(masks), p=odds / odds.sum())]
        box = box_of(mask)
    fine = coverage(mask, GRID * SUBCELLS).reshape(GRID, SUBCELLS, GRID, SUBCELLS)
    fine = fine.swapaxes(1, 2).reshape(GRID**2, -1).astype(np.float16)
    return {"boxes": boxes, "claims": claims, "weights": weights, "box": box, "mask": fine}


def write_shard(photos: Path, work: Path, number: int) -> None:
    rng, engine = np.random.default_rng(number), default_engine()
    maker = PictureMaker(read_photos(photos, work), rng)
    rows = []
    for _ in range(_PICTURES_IN_A_SHARD):
        pixels, ids = maker.picture()
        cells = engine.run(pixels[None]).cells.reshape(GRID**2, -1)
        rows.append({"cells": cells.astype(np.float16), **_targets(ids, rng)})
    arrays = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    safetensors.numpy.save_file(arrays, work / f"cells{number}.safetensors")


def _batches(data: Batch) -> Iterator[Batch]:
    for _ in range(_EPOCHS):
        for rows in torch.randperm(len(data["cells"])).split(_BATCH):
            yield {name: each[rows].float() for name, each in data.items()}


def _prompts(batch: Batch) -> Tensor:
    box, count = batch["box"], len(batch["box"])
    sides = box[:, 2:] - box[:, :2]
    on_object = torch.multinomial(batch["mask"].mean(2) ** 2 + 1e-6, 1)[:, 0]
    centres = torch.tensor(cell_centres(GRID))[on_object]
    halves = sides * (0.2 + 0.3 * torch.rand(count, 2)) + 0.03
    parts = torch.cat(
        [(centres - halves).maximum(box[:, :2]), (centres + halves).minimum(box[:, 2:])], 1
    )
    is_part = (torch.rand(count) < _PART_PROMPTS) & (parts[:, 2:] - parts[:, :2] > 0.05).all(1)
    box = torch.where(is_part[:, None], parts, box)
    errors = torch.randn_like(box) * _PROMPT_ERROR * 1.5 * torch.rand(count, 1)
    return box + errors.clamp(-0.35, 0.35) * (box[:, 2:] - box[:, :2]).repeat(1, 2)


def _losses(network: TrainedBoxNetwork, cells: Tensor, batch: Batch) -> Tensor:
    """Of the boxes (generalised IoU), of objectness (which is to predict the IoU), and of masks."""
    logits, found, mask_logits = network(cells, _prompts(batch))

    true = batch["boxes"]
    low, high = torch.minimum(found, true), torch.maximum(found, true)
    shared = (low[..., 2:] - high[..., :2]).clamp(0).prod(-1)
    union = sum((each[..., 2:] - each[..., :2]).prod(-1) for each in (found, true)) - shared
    hull = (high[..., 2:] - low[..., :2]).prod(-1)
    iou, weights = shared / union, batch["weights"]
    box_loss = (weights * (2 - iou - union / hull)).sum() / weights.sum()
    quality = iou.detach() * batch["claims"]
    objectness_loss = functional.binary_cross_entropy_with_logits(logits, quality, weights + 0.2)

    mask, shares = batch["mask"], mask_logits.sigmoid()
    dice = 1 - (2 * (shares * mask).sum((1, 2)) + 1) / ((shares + mask).sum((1, 2)) + 1)
    mask_loss = dice.mean() + 2 * functional.binary_cross_entropy_with_logits(mask_logits, mask)
    return torch.stack([2 * box_loss, 6 * objectness_loss, mask_loss])


def fit(work: Path) -> None:
    torch.manual_seed(0)
    shards = [safetensors.numpy.load_file(x) for x in sorted(work.glob("cells*.safetensors"))]
    data = {
        name: torch.cat([torch.from_numpy(x.pop(name)) for x in shards]) for name in [*shards[0]]
    }
    some = data["cells"][:2000].flatten(0, 1).float()
    mean, scale = some.mean(0), 1 / some.std(0)
    network = TrainedBoxNetwork(len(mean)).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), _RATE, weight_decay=0.05, fused=True)
    steps = _EPOCHS * -(-len(data["cells"]) // _BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, steps, pct_start=0.08)
    running = torch.zeros(3)
    for step, batch in enumerate(_batches(data), 1):
        kept = functional.dropout(scale.expand(len(batch["cells"]), 1, -1), 0.05)
        losses = _losses(network, batch["cells"].sub_(mean).mul_(kept), batch)
        optimiser.zero_grad()
        losses.sum().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2)
        optimiser.step()
        schedule.step()
        running += losses.detach()
        if not step % 250:
            print(step, "of", steps, (running / 250).numpy().round(3), flush=True)
            running.zero_()
    with torch.no_grad():
        first = network.trunk.cells
        first.weight *= scale
        first.bias -= first.weight @ mean
    export(network.trunk, network.decoder)


def main(photos: Path, work: Path) -> None:
    for number in range(_SHARDS):
        if not (work / f"cells{number}.safetensors").exists():
            write_shard(photos, work, number)
    fit(work)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
