"""`ebll bench soak`"""

import json
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from ebll_ros.cli.common import JsonFlag, SetOption, needing_ros, out, overrides, progress_bars


def command(
    minutes: Annotated[float, typer.Option(min=0, help="Run for at least this long.")] = 30,
    lessons: Annotated[int, typer.Option(min=2, help="Spread evenly over that time.")] = 24,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Teach, forget and roll back under a running camera, and watch the nodes for growth."""
    from ebll_ros.settings.nodes import NODE_SETTINGS

    values = overrides(settings, *(group for groups in NODE_SETTINGS.values() for group in groups))
    if "store" in values:
        raise typer.BadParameter("The benchmark sets store itself.")
    with needing_ros():
        from ebll_ros.benchmarks.ros.soak import soak
        from ebll_ros.simulation.stack import Stack

    with (
        progress_bars() as progress,
        tempfile.TemporaryDirectory(prefix="ebll-soak-") as folder,
        Stack(Path(folder, "store"), values) as stack,
    ):
        result = soak(stack, 60 * minutes, lessons, progress)
    if as_json:
        out.print(json.dumps(result))
        return
    out.print(
        f"All {result['frames_sent_and_answered']} frames were answered in {result['minutes']} "
        f"minutes, through {result['lessons']} lessons and {result['swaps']} swaps."
    )
    table = Table("Node", "Memory, MB", "Threads", "Open files")
    for name, grown in result["nodes"].items():
        cells = ("{early:g} to {late:g} ({percent:+}%)".format(**each) for each in grown.values())
        table.add_row(name, *cells)
    out.print(table)
