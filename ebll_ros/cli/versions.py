"""`ebll versions`, `ebll promote` and `ebll rollback`"""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from ebll_ros.cli.common import JsonFlag, SetOption, open_version, print_json, print_table
from ebll_ros.cli.target import StoreOrNodes, change, folder_of, owner, running

if TYPE_CHECKING:
    from ebll_ros.store.entries import VersionEntry


def versions(store: StoreOrNodes, as_json: JsonFlag = False) -> None:
    """List the versions, oldest first."""
    from ebll_ros.store.entries import entry_of

    if folder := folder_of(store):
        live = open_version(folder).number
        entries = [entry_of(manifest, live) for manifest in folder.readable_manifests()]
    else:
        with running(store).connect() as client:
            entries = client.versions()
    if as_json:
        print_json(entries)
    else:
        print_table(("version", "made", "labels", "accuracy", "change"), map(_row, entries))


def promote(
    store: StoreOrNodes,
    version: Annotated[
        int, typer.Argument(min=0, help="The version to make live. 0: the staged one.")
    ] = 0,
    settings: SetOption = None,
) -> None:
    """Make a version live, even one that the gate refused."""
    change(
        owner(store),
        settings,
        lambda client: client.promote(version),
        lambda registry: registry.promote(version),
    )


def rollback(
    store: StoreOrNodes,
    version: Annotated[
        int,
        typer.Argument(min=0, help="The version to return to. 0: the one that was live before."),
    ] = 0,
    settings: SetOption = None,
) -> None:
    """Go back to an earlier version. Cancels the jobs in progress."""
    change(
        owner(store),
        settings,
        lambda client: client.rollback(version),
        lambda registry: registry.rollback(version),
    )


def _row(entry: "VersionEntry") -> tuple[object, ...]:
    state = ""
    if entry.live:
        state = " live"
    elif not entry.accepted:
        state = " refused"
    lesson = f"{entry.task}: {entry.kind}"
    if entry.method:
        lesson += f" with {entry.method}"
    if not entry.accepted:
        lesson += f". {entry.reason}"
    return (
        f"{entry.version}{state}",
        f"{datetime.fromtimestamp(entry.created):%Y-%m-%d %H:%M}",
        entry.labels,
        "-" if entry.accuracy is None else f"{entry.accuracy:.1%}",
        lesson if entry.task else entry.reason or entry.kind,
    )
