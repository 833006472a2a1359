"""EBLL with rehearsal of small cut-outs, pasted over drawn scenery.

Later trainings mix them into their batches, and measure on them where each label's features have
moved. They are pictures of the objects, so this is never the default.
"""

from dataclasses import replace

from torch import Tensor

from ebll_ros.methods.base import LearnedTask
from ebll_ros.methods.ebll import Ebll
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.kept_cutouts import kept_cutouts, parts_with
from ebll_ros.store.model_state import Arrays, ModelState


class EbllRehearsal(Ebll):
    """Heads and encoders hold only the tasks that lack cut-outs."""

    def __init__(
        self, model: ModelState, shared: dict[str, Tensor], settings: TrainingSettings
    ) -> None:
        cutouts = kept_cutouts(model)
        tasks = model.catalog.tasks
        covered = {key for key, task in tasks.items() if cutouts.keys() >= set(task.labels)}
        unused = {f"{kind}.{key}" for key in covered for kind in self.needs}
        parts = {name: part for name, part in model.parts.items() if name not in unused}
        super().__init__(replace(model, parts=parts), shared, settings)
        self.rehearsed = cutouts
        self.anchor_weight = settings.anchor

    @staticmethod
    def keep(task: LearnedTask) -> dict[str, Arrays]:
        if not task.settings.keeps_cutouts():
            return {}
        return parts_with(task.model, task.cutouts, task.settings.rehearsal_budget_mb * 1e6)
