"""Candidate masks from Segment Anything 2 (Ravi et al. 2024). Only the training process runs it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from ebll_ros.errors import EbllError
from ebll_ros.images.boxes import Box, box_of, cell_centres
from ebll_ros.images.frame import Rgb
from ebll_ros.masks.rough import rough_mask
from ebll_ros.masks.segmenter_files import download, local_folder
from ebll_ros.masks.selection import Candidates, Prompt
from ebll_ros.parallel import map_in_threads
from ebll_ros.readout.statistics import Floats

_SIZE = 384
"""It was trained at 1024 pixels, which take seven times as long. At 256 its masks fall apart."""
_MEAN = (0.485, 0.456, 0.406)
_STD = (0.229, 0.224, 0.225)
_POINTS = 4
_MOST_AT_ONCE = 4
"""Frames. Each takes its own memory."""
_MARGIN = np.array((-0.05, -0.05, 0.05, 0.05), np.float32)
_NEARLY_ALL = np.array((0.03, 0.03, 0.97, 0.97), np.float32)


def _load(folder: Path) -> Any:
    # Imported here, so that a robot without it still trains, with rough masks.
    from transformers import Sam2Config, Sam2Model, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    config = Sam2Config.from_pretrained(folder)
    config.prompt_encoder_config.image_size = _SIZE
    config.vision_config.backbone_feature_sizes = [[_SIZE // stride] * 2 for stride in (4, 8, 16)]
    return Sam2Model.from_pretrained(folder, config=config, use_safetensors=True)


def _device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Segmenter:
    """`name` is a SAM 2 model on the Hugging Face hub, or a folder that holds one."""

    def __init__(self, name: str) -> None:
        try:
            network = _load(local_folder(name) or download(name))
        except Exception as error:  # Each download client raises errors of its own.
            cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
            raise EbllError(f"Cannot get the segmenter {name}: {cause}.") from error
        self._device = _device()
        self._network = network.to(self._device).eval()

    def candidates(self, prompts: Sequence[Prompt]) -> Iterator[Candidates]:
        """torch's threads take a frame each, which is a fifth faster than sharing one."""
        threads = torch.get_num_threads()
        at_once = min(threads, len(prompts), _MOST_AT_ONCE) if self._device.type == "cpu" else 1
        torch.set_num_threads(threads // at_once)
        try:
            yield from map_in_threads(self._candidates, prompts, at_once)
        finally:
            torch.set_num_threads(threads)

    def _candidates(self, prompt: Prompt) -> Candidates:
        pixels, scores, hint = prompt
        rough = box_of(rough_mask(scores))
        likeliest = cell_centres(len(scores))[np.argsort(-scores.ravel())[:_POINTS]]
        points = np.vstack([likeliest, (0.5, 0.5) if hint is None else (hint[:2] + hint[2:]) / 2])
        boxes = np.stack([rough, rough + _MARGIN, _NEARLY_ALL if hint is None else hint])
        return self.prompted(pixels, points, boxes)

    @torch.no_grad()
    def prompted(self, pixels: Rgb, points: Floats, boxes: Box) -> Candidates:
        """Three masks for each point and each box, which are in shares of the picture."""
        small = cv2.resize(pixels, (_SIZE, _SIZE), interpolation=cv2.INTER_AREA)
        inputs = self._tensor((small / 255 - _MEAN) / _STD).permute(2, 0, 1)[None]
        embeddings = self._network.get_image_embeddings(inputs)
        prompts = {"input_points": points[None, :, None], "input_boxes": boxes[None]}
        found = [
            self._network(image_embeddings=embeddings, **{kind: self._tensor(where * _SIZE)})
            for kind, where in prompts.items()
        ]
        return Candidates(
            torch.cat([each.pred_masks[0].flatten(0, 1) for each in found]).cpu().numpy(),
            torch.cat([each.iou_scores.flatten() for each in found]).cpu().numpy(),
        )

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._device)
