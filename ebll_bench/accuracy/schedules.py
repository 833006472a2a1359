"""Which model learns which photos. Each schedule yields the models that answer after a training.

`joint` and `duplicate` are the references that a robot cannot afford. Both fine-tune.
`joint-lda` also has the `anchor` of `ebll-rehearsal`.
"""

from collections.abc import Iterator

from ebll_bench.accuracy.problem import Problem
from ebll_bench.accuracy.trainer import BenchmarkTrainer
from ebll_ros.store.model_state import ModelState


def in_sequence(
    first: ModelState, problem: Problem, trainer: BenchmarkTrainer
) -> Iterator[list[ModelState]]:
    """One model learns the tasks in turn, and never sees an old photo again."""
    model = first
    for task, photos in problem.tasks.items():
        model = trainer.teach(model, task, photos)
        yield [model]


def joint(
    first: ModelState, problem: Problem, trainer: BenchmarkTrainer
) -> Iterator[list[ModelState]]:
    """All photos at once: what could be had by keeping every image."""
    photos = [each for task in problem.tasks.values() for each in task]
    yield [trainer.teach(first, "all", photos, keeps_cutouts=False)]


def duplicate(
    first: ModelState, problem: Problem, trainer: BenchmarkTrainer
) -> Iterator[list[ModelState]]:
    """A copy of the pretrained network for each task. The most familiar copy answers."""
    copies: list[ModelState] = []
    for task, photos in problem.tasks.items():
        copies = [*copies, trainer.teach(first, task, photos)]
        yield copies


REFERENCES = {"joint": joint, "joint-lda": joint, "duplicate": duplicate}
TRAINED_WITH = {"joint": "finetune", "joint-lda": "ebll-rehearsal", "duplicate": "finetune"}
