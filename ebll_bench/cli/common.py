"""What the subcommands of `ebll bench` share."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from ebll_ros.cli.common import overrides, print_table
from ebll_ros.errors import EbllError
from ebll_ros.settings.nodes import NODE_SETTINGS

DataArgument = Annotated[Path, typer.Argument(help="Photos in {train,test}/LABEL/, or OpenLORIS.")]
PlotOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Plot the results to a .png, .svg or .pdf.")
]
ValidationFlag = Annotated[
    bool,
    typer.Option(
        "--validation",
        help="Score on the validation split, or else a third of train, and never on test.",
    ),
]


def node_overrides(pairs: list[str] | None, reserved: Collection[str] = ()) -> dict[str, Any]:
    """Parse `--set` for nodes that the benchmark starts. It sets `store` and `reserved` itself."""
    values = overrides(pairs, *(group for groups in NODE_SETTINGS.values() for group in groups))
    for name in ("store", *reserved):
        if name in values:
            raise EbllError(f"This benchmark sets {name} itself. Leave it out.")
    return values


def check_plot(path: Path | None) -> None:
    """Check the plot's path before a long run, so that a bad path does not waste the run."""
    if path and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise EbllError(f"The plot {path} must end in .png, .svg or .pdf.")
    if path and not path.parent.is_dir():
        raise EbllError(f"There is no folder {path.parent} for the plot.")


def print_targets(targets: Iterable[dict[str, Any]]) -> None:
    rows = []
    for each in targets:
        figure = "never" if each["figure"] is None else each["figure"]
        rows.append((each["what"], figure, each["target"], "met" if each["met"] else "MISSED"))
    print_table(("What", "Figure", "Target", ""), rows)
