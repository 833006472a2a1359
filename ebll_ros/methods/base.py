"""What a method decides: the loss that holds old tasks in place while a new one is learned."""

from torch import Tensor, nn

from ebll_ros.model.network import Features
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.model_state import Arrays, ModelState


class Method(nn.Module):
    """Made before each training, from the model so far and the shared weights that will move.

    Its own parameters that require a gradient are trained too.
    """

    trains = True
    own_units = 0
    """The size of an FC layer that each task gets for itself."""
    needs: tuple[str, ...] = ()
    """The kinds of part without which an old task cannot be protected."""

    def __init__(
        self, model: ModelState, shared: dict[str, Tensor], settings: TrainingSettings
    ) -> None:
        super().__init__()
        self.settings = settings

    def penalty(self, now: Features, recorded: Features) -> Tensor:
        """Added to the new head's cross-entropy. `recorded` is of the same views, before it all."""
        return now.output.new_zeros(())

    def changed_parts(self) -> dict[str, Arrays]:
        """Those of old tasks that the training has changed."""
        return {}


def parts_of(model: ModelState, kind: str) -> dict[str, Arrays]:
    """Every task's part of one kind, by the task's ID."""
    prefix = f"{kind}."
    return {
        name.removeprefix(prefix): part
        for name, part in model.parts.items()
        if name.startswith(prefix)
    }
