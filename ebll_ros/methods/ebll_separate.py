"""EBLL with separate fully connected layers, a variant from Rannen et al. (2017).

Each task's head has a hidden layer of its own, which later tasks do not train. The task also keeps
a whole autoencoder as a task gate: the task whose autoencoder rebuilds a frame's features best
answers for that frame (Expert Gate: Aljundi, Chakravarty and Tuytelaars 2017).
"""

from ebll_ros.methods.base import LearnedTask
from ebll_ros.methods.ebll import Ebll
from ebll_ros.model.autoencoder import fit_autoencoder
from ebll_ros.model.network import arrays_of
from ebll_ros.readout.heads import TASK_GATE
from ebll_ros.store.model_state import Arrays


class EbllSeparate(Ebll):
    own_units = 256

    @staticmethod
    def keep(task: LearnedTask) -> dict[str, Arrays]:
        """The task gate, for a head that has a layer of its own. `Ebll` keeps the encoder."""
        if not task.head.own:
            return {}
        task.progress("fitting the task gate", 0, 1)
        size = task.settings.code_size
        gate = fit_autoencoder(task.features.output, task.labels, task.head.loss, size, False)
        return {f"{TASK_GATE}.{task.id}": arrays_of(gate)}
