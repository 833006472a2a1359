"""`ebll fleet` and `ebll canaries`"""

import time
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from ebll_ros.cli.common import JsonFlag, out, print_json, print_table
from ebll_ros.cli.target import StoreOrNodes, running
from ebll_ros.errors import EbllError

if TYPE_CHECKING:
    from ebll_ros.nodes.client.replies import RobotEntry


def robots(store: StoreOrNodes, as_json: JsonFlag = False) -> None:
    """List the fleet's robots, with each one's version, engine, rate and last contact."""
    with running(store).connect() as client:
        entries = client.robots()
        model = client.model()
    if as_json:
        print_json(entries)
        return
    has_staged = model.staged_version != model.version
    staged = f", and {model.staged_version} is staged" if has_staged else ""
    out.print(f"Store {model.store_id}: version {model.version} is live{staged}.")
    print_table(("robot", "version", "engine", "answers/s", "last contact"), map(_row, entries))
    for entry in entries:
        if entry.fault:
            out.print(f"{entry.robot}: {entry.fault}")


def canaries(
    store: StoreOrNodes,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[ROBOT]...", help="The robots' names.")
    ] = None,
    none: Annotated[
        bool, typer.Option("--none", help="Send trained versions to all robots at once again.")
    ] = False,
) -> None:
    """Choose the robots that get each trained version first. `ebll promote` gives it to all."""
    if none == bool(names):
        raise EbllError("Name the robots, or give --none.")
    with running(store).connect() as client:
        out.print(client.set_canaries(names or []))


def _row(entry: "RobotEntry") -> tuple[object, ...]:
    behind = f" (due: {entry.target_version})" if entry.version != entry.target_version else ""
    silence = timedelta(seconds=round(max(0, time.time() - entry.last_contact)))
    return (
        f"{entry.robot} (canary)" if entry.canary else entry.robot,
        f"{entry.version or '-'}{behind}",
        entry.engine or "-",
        f"{entry.rate:.1f}" if entry.connected else "-",
        "now" if entry.connected else f"{silence} ago",
    )
