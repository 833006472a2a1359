"""`ebll demo`"""

import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ebll_ros.cli.common import SetOption, needing_own_nodes, out, overrides, progress_bars, warn
from ebll_ros.cli.following import show
from ebll_ros.errors import EbllError

if TYPE_CHECKING:
    from ebll_ros.evaluation.box_metrics import NamedBox
    from ebll_ros.simulation.demo import TaskResult

_TASKS = 5
_LEAST_F1 = 0.7


def command(
    data: Annotated[
        Path | None, typer.Option(help="Photos in {train,test}/LABEL/, in place of drawn objects.")
    ] = None,
    tasks: Annotated[
        int | None,
        typer.Option(help="Split the labels into this many tasks.", show_default=str(_TASKS)),
    ] = None,
    settings: SetOption = None,
) -> None:
    """Start the three nodes and a simulated camera, teach them, and check their answers."""
    from ebll_ros.evaluation.box_metrics import box_f1
    from ebll_ros.images.errors import describe_skipped
    from ebll_ros.settings.nodes import NODE_SETTINGS
    from ebll_ros.sources.folders.curriculum import plan_curriculum, with_tasks
    from ebll_ros.sources.folders.datasets import read_dataset

    with needing_own_nodes():
        from ebll_ros.simulation.demo import Demo, failed_checks
        from ebll_ros.simulation.stack import Stack

    values = overrides(settings, *(group for groups in NODE_SETTINGS.values() for group in groups))
    stages = None
    labels = None
    skipped = []
    if data:
        dataset = read_dataset(data)
        if not (dataset.test or dataset.validation):
            raise EbllError(f"{data} has no photos to test on. Expected {{train,test}}/LABEL/.")
        labels = len({photo.annotation.label for photo in dataset.train} - {""})
        if tasks is None and not dataset.tasks:
            tasks = min(_TASKS, labels)
        dataset = with_tasks(dataset, tasks, None)
        stages = plan_curriculum(dataset, matrix=True)
        skipped = dataset.skipped
    with ExitStack() as undo:
        progress = undo.enter_context(progress_bars())
        folder = undo.enter_context(tempfile.TemporaryDirectory(prefix="ebll-demo-"))
        progress("starting the nodes", 0, 0)
        stack = undo.enter_context(Stack(Path(folder, "store"), values))
        demo = Demo(stack, partial(show, progress=progress))
        results = []
        for each in demo.with_photos(stages) if stages else demo.with_drawn_objects():
            results.append(each)
            _print_task(each)
        scenes = [] if stages else list(demo.among_others())
    warn(describe_skipped([*skipped, *demo.skipped.values()]))
    scores = results[-1].scores.values()
    frames = sum(score.frames for score in scores)
    right = sum(score.named for score in scores)
    guessed = sum(score.guessed for score in scores)
    if not frames:
        raise EbllError(f"None of the test photos in {data} could be used.")
    out.print(
        f"\nWith all objects competing, the classification topic named {right} of {frames} "
        f"test frames rightly: {right / frames:.1%}.\n"
        f"Counting the best guess for frames that read as unknown: {guessed / frames:.1%}.\n"
        f"The classifier answered {demo.frames} frames, one at a time, while it learned."
    )
    faults = failed_checks(results, labels)
    if scenes:
        _print_scenes(scenes)
        if box_f1(scenes) < _LEAST_F1:
            faults.append("Too few objects were found.")
    if faults:
        raise EbllError(" ".join(faults))
    out.print("Everything new was learned, and everything old was kept.")


def _print_scenes(scenes: list[tuple[list["NamedBox"], list["NamedBox"]]]) -> None:
    from ebll_ros.evaluation.box_metrics import matches

    hits = sum(matches(*scene) for scene in scenes)
    found = sum(len(boxes) for boxes, _ in scenes)
    present = sum(len(truth) for _, truth in scenes)
    out.print(
        f"\nThe objects were taught in one room, and tested in others. Across the room and "
        f"among strangers, the objects topic found {hits} of {present}. False boxes: "
        f"{found - hits}. In the last room:"
    )
    for label, (x, y, width, height) in scenes[-1][0]:
        out.print(f"  {label}: {width} x {height} pixels at ({x}, {y})")


def _print_task(done: "TaskResult") -> None:
    status = done.status
    out.print(f"\nTaught {status.task!r} with {status.method} in {done.seconds:.0f} s.")
    out.print(f"  {status.message}")
    width = max(map(len, done.scores), default=0)
    for name, score in done.scores.items():
        share = score.named / score.frames
        out.print(f"  {name:<{width}}  {share:6.1%}  ({score.named} of {score.frames})")
