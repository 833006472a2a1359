"""Learns how a label that was taught from crops looks in other crops, in one pass over each."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from ebll_ros.engines.plans import Engine
from ebll_ros.images.distant_views import crop_view
from ebll_ros.images.frame import Rgb
from ebll_ros.images.png import from_png
from ebll_ros.masks.lesson import spread_out
from ebll_ros.masks.outline import NEARLY_ALL, WHOLE
from ebll_ros.parallel import map_in_threads
from ebll_ros.pretrained.box_network import BoxNetwork
from ebll_ros.pretrained.shipped import Pretrained
from ebll_ros.readout.adapter import Adapter
from ebll_ros.readout.cells import Outputs
from ebll_ros.readout.locator import MaskedProposal
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.readout import OBJECT
from ebll_ros.readout.statistics import ClassStatistics
from ebll_ros.store.spool import Spool, SpooledFrame
from ebll_ros.training.objects.learning import ObjectView

_WEIGHT = 2.5
_LEAST_VIEWS_OF_FRAME = 3


class CropLearner(NamedTuple):
    """`views` are made of each label. `on_view` gets each of them, and may raise to stop."""

    engine: Engine
    pretrained: Pretrained | None
    adapter: Adapter
    views: int
    on_view: Callable[[ObjectView], None] = lambda view: None
    threads: int = 1

    def added_to(
        self,
        memory: LabelMemory,
        spool: Spool,
        frames: Sequence[SpooledFrame],
        labels: Sequence[int],
    ) -> LabelMemory:
        """`memory` holds the cut-outs of the lesson that has these `frames`."""
        if not self.pretrained:
            return memory
        wanted, members = set(memory.object_labels) - memory.in_scenes, defaultdict(list)
        for frame, label in zip(frames, labels, strict=True):
            if label in wanted:
                members[label].append(frame.image)
        rng = np.random.default_rng(0)
        outlined = partial(self._outlined, network=self.pretrained.box_network)
        for label, images in members.items():
            chosen = spread_out(images, self.views // _LEAST_VIEWS_OF_FRAME)
            crops = [from_png(spool.images.get(each)) for each in chosen]
            masks = [x.probabilities for _, x in map_in_threads(outlined, crops, self.threads)]
            pairs = islice(cycle(zip(crops, masks, strict=True)), self.views)
            views = (crop_view(pixels, mask, rng) for pixels, mask in pairs)
            rows = []
            for outputs, found in map_in_threads(outlined, views, self.threads):
                shares = found.pooling_weights
                rows.append(outputs.pooled(0, shares, self.adapter))
                self.on_view(ObjectView(label, _WEIGHT, rows[-1], outputs.cells[0], shares))
            statistics = ClassStatistics.of(np.stack(rows), np.full(len(rows), label), _WEIGHT)
            memory += LabelMemory({OBJECT: statistics})
        return memory

    def _outlined(self, pixels: Rgb, network: BoxNetwork) -> tuple[Outputs, MaskedProposal]:
        outputs = self.engine.run(pixels[None])
        return outputs, network.segment(outputs.cells[0], NEARLY_ALL, WHOLE)
