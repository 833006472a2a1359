"""`ebll bench soak`"""

import json
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from ebll_bench.cli.common import (
    node_overrides,
)
from ebll_ros.cli.common import (
    JsonFlag,
    SetOption,
    needing_own_nodes,
    out,
    print_table,
    progress_bars,
)

_LESSONS_A_MINUTE = 0.8
_FEWEST_LESSONS = 12


def command(
    minutes: Annotated[float, typer.Option(min=0, help="Run for at least this long.")] = 30,
    lessons: Annotated[
        int | None,
        typer.Option(
            min=2,
            help="How many objects to teach, spread evenly over that time.",
            show_default=f"24 in 30 minutes, and at least {_FEWEST_LESSONS}",
        ),
    ] = None,
    rate: Annotated[
        float,
        typer.Option(metavar="HZ", help="Frames a second from the 640 x 480 camera, 1 to 1000."),
    ] = 30,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Teach, forget and roll back under a running camera. Report drops, memory and disk use."""
    values = node_overrides(settings)
    if not 1 <= rate <= 1000:
        raise typer.BadParameter(f"The rate is {rate:g} Hz; it must be from 1 to 1000.")
    with needing_own_nodes():
        from ebll_bench.soak.run import soak
        from ebll_ros.simulation.stack import Stack

    lessons = lessons or max(_FEWEST_LESSONS, round(_LESSONS_A_MINUTE * minutes))
    with (
        progress_bars() as progress,
        tempfile.TemporaryDirectory(prefix="ebll-soak-") as folder,
        Stack(Path(folder, "store"), values, large_buffers=True) as stack,
    ):
        result = soak(stack, 60 * minutes, lessons, rate, progress)
    if as_json:
        out.print(json.dumps(result))
    else:
        _print(result)


def _print(result: dict[str, Any]) -> None:
    frames = result["frames"]
    store = result["store"]
    out.print(
        f"{result['lessons']} lessons ({result['lessons_refused']} refused by the gate) and "
        f"{result['swaps']} changes of version in {result['minutes']} minutes.\n"
        f"The camera sent {frames['sent']} frames at {frames['sent_hz']} Hz: "
        f"{frames['answered']} were answered and {frames['dropped']} dropped.\n"
        f"The longest gap between two answers was {frames['longest_gap_between_answers_s']} s."
    )
    growth = "{early:g} to {late:g} ({percent:+}%)"
    nodes = (
        (name, *(growth.format(**each) for each in resources.values()))
        for name, resources in result["nodes"].items()
    )
    print_table(("Node", "Memory, MB", "Threads", "Open files"), nodes)
    rows = []
    for part, added in store["median_bytes_per_lesson"].items():
        final = store["final_bytes"].get(part)
        name = f"blobs: {part.replace('_', ' ')}" if final is None else part
        rows.append((name, f"{added / 1e6:.2f}", "" if final is None else f"{final / 1e6:.2f}"))
    print_table(("Store, MB", "Added by a lesson (median)", "On disk at the end"), rows)
