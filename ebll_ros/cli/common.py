"""What the subcommands share: consoles, progress bars and settings given as flags."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import rich.progress
import typer
import yaml
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ebll_ros.errors import EbllError
from ebll_ros.progress import Progress
from ebll_ros.settings.base import Settings, check_names


def new_folder(path: Path, option: str) -> Path:
    """Create the folder that `option` writes to, so that no file of the user's is overwritten."""
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise EbllError(f"{option} needs a new or empty folder, which {path} is not.")
    path.mkdir(parents=True, exist_ok=True)
    return path


def print_json(entries: Iterable[NamedTuple]) -> None:
    out.print(json.dumps([entry._asdict() for entry in entries]))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    columns = (Column(name, overflow="fold") for name in header)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        # `Text` stops rich from reading markup or emoji codes in a label's name.
        table.add_row(*(Text(str(cell)) for cell in row))
    out.print(table)


if TYPE_CHECKING:
    from ebll_ros.store.store import Store
    from ebll_ros.store.version import Version

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

StoreArgument = Annotated[Path, typer.Argument(help="The model store's folder.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Set any ROS parameter by name. Repeatable."),
]
TopicOption = Annotated[str, typer.Option(help="The image topic, if a bag has several.")]


def overrides(pairs: list[str] | None, *groups: type[Settings]) -> dict[str, Any]:
    """Parse and validate the `--set NAME=VALUE` options. A list is written as in YAML: [1, 2]."""
    values: dict[str, Any] = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not equals:
            raise EbllError(f"--set takes NAME=VALUE, not {pair!r}.")
        try:
            is_list = text.startswith("[")
            values[name.replace("-", "_")] = yaml.load(text, yaml.BaseLoader) if is_list else text
        except yaml.YAMLError:
            raise EbllError(f"--set {name}: {text!r} is not a list such as [1, 2].") from None
    check_names(values, (name for group in groups for name in group.model_fields))
    for group in groups:
        values |= group.pick(values).model_dump(mode="json", exclude_unset=True)
    return values


def open_version(store: "Store", number: int = 0) -> "Version":
    """Open and verify a version (0: the live one), printing any damage on standard error."""
    if number and store.exists():
        version = store.version(number)
        problems = version.verify()
    else:
        version, problems = store.open_live()
    warn(problems)
    return version


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        err.print(f"Warning: {warning}", style="bold red" if "STORE " in warning else None)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Show the current stage as a progress bar on standard error.

    If standard error is not a terminal, each stage's name is printed once instead.
    """
    with rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeElapsedColumn(),
        console=err,
        transient=True,
        redirect_stdout=out.is_terminal,
        disable=not err.is_terminal,
    ) as bars:
        bar = bars.add_task("")
        announced: set[str] = set()

        def show(stage: str, done: int, total: int) -> None:
            bars.update(bar, description=stage, completed=done, total=total or None)
            if not err.is_terminal and stage not in announced:
                announced.add(stage)
                err.print(f"{stage}...")

        yield show


@contextmanager
def needing_ros() -> Iterator[None]:
    """Wrap imports of ROS modules, turning a missing one into an error that says what to do."""
    try:
        from ebll_ros.nodes.common.fast_dds import see_every_topic

        see_every_topic()
        yield
    except ModuleNotFoundError as error:
        raise EbllError(
            f"This needs ROS 2 and a colcon build of ebll_ros, but {error.name} is missing. "
            "Source your workspace, or run it through scripts/env in a checkout."
        ) from None


@contextmanager
def needing_own_nodes() -> Iterator[None]:
    """As `needing_ros`, for a command that starts nodes of its own, apart from any robot's."""
    # Zenoh would wait for a router, or join the robot's. Importing rclpy fixes the choice.
    if "zenoh" in os.environ.get("RMW_IMPLEMENTATION", ""):
        os.environ["RMW_IMPLEMENTATION"] = "rmw_fastrtps_cpp"
    with needing_ros():
        yield
