"""`ebll versions`, `ebll promote` and `ebll rollback`"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from ebll_ros.cli.common import JsonFlag, SetOption, open_version, out, print_table
from ebll_ros.cli.lessons import lessons_in
from ebll_ros.cli.losses import YesFlag, confirm, dropping
from ebll_ros.cli.target import StoreOrNodes, change, folder_of, owner, running
from ebll_ros.errors import EbllError

if TYPE_CHECKING:
    from ebll_ros.store.entries import VersionEntry


def versions(store: StoreOrNodes, as_json: JsonFlag = False) -> None:
    """List the versions, oldest first, with the lessons that each one holds."""
    from ebll_ros.store.entries import entry_of
    from ebll_ros.store.history import with_history

    lessons: dict[int, list[str]] = {}
    if folder := folder_of(store):
        live, manifests = open_version(folder).number, list(folder.readable_manifests())
        entries = [entry_of(manifest, live) for manifest in manifests]
        for manifest in manifests:
            with suppress(EbllError):
                history = with_history(manifest, folder.blobs).history
                lessons[manifest.number] = [each.id for each in history]
    else:
        with running(store).connect() as client:
            entries = client.versions()
            for entry in entries:
                # It may be damaged, or have been pruned this moment.
                with suppress(EbllError):
                    lessons[entry.version] = [each.id for each in client.lessons(entry.version)]
    if as_json:
        out.print(json.dumps([x._asdict() | {"lessons": lessons.get(x.version)} for x in entries]))
    else:
        header = "version", "made", "labels", "lessons", "accuracy", "change"
        print_table(header, (_row(each, lessons) for each in entries))


def promote(
    store: StoreOrNodes,
    version: Annotated[
        int, typer.Argument(min=0, help="The version to make live. 0: the staged one.")
    ] = 0,
    yes: YesFlag = False,
    settings: SetOption = None,
) -> None:
    """Make a version live, even one that the gate refused."""
    confirm(yes, lambda: _loss(store, version) if version else "")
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
    yes: YesFlag = False,
    settings: SetOption = None,
) -> None:
    """Go back to an earlier version. Cancels the jobs whose lessons it lacks."""
    confirm(yes, lambda: _loss(store, version))
    change(
        owner(store),
        settings,
        lambda client: client.rollback(version),
        lambda registry: registry.rollback(version),
    )


def _loss(store: str, number: int) -> str:
    """What goes if this version becomes the live one. 0 is the one that was live before."""
    from ebll_ros.store.entries import entry_of
    from ebll_ros.store.rollout import is_on_the_way

    if folder := folder_of(store):
        live, pointer = open_version(folder).number, folder.pointer()
        entries = [entry_of(manifest, live) for manifest in folder.readable_manifests()]
        earlier, staged = set(pointer.earlier), pointer.staged
    else:
        with running(store).connect() as client:
            entries, model = client.versions(), client.model()
        live, staged = model.version, model.staged_version
        # The nodes do not say which were live before. None was later than the live one's parent.
        earlier = {each.parent for each in entries if each.live}
    parents = {each.version: each.parent for each in entries}
    chosen = number or max(earlier & parents.keys(), default=0)
    if not chosen or (chosen > live and is_on_the_way(chosen, staged, parents)):
        return ""
    kept = {(each.id, each.frames) for each in lessons_in(store, chosen)}
    lost = [each for each in lessons_in(store) if (each.id, each.frames) not in kept]
    name = f"version {chosen}" if number or folder else f"version {chosen}, or an older one,"
    return dropping(f"This makes {name} live. It lacks all or some of:", lost)


def _row(entry: "VersionEntry", lessons: Mapping[int, Sequence[str]]) -> tuple[object, ...]:
    state = ""
    if entry.live:
        state = " live"
    elif not entry.accepted:
        state = " refused"
    lesson = f"{entry.task}: {entry.kind}"
    if entry.method:
        lesson += f" with {entry.method}"
    own = lessons.get(entry.version)
    if own and entry.parent in lessons and len(own) == len(lessons[entry.parent]) + 1:
        lesson += f", lesson {own[-1]}"
    if not entry.accepted:
        lesson += f". {entry.reason}"
    return (
        f"{entry.version}{state}",
        f"{datetime.fromtimestamp(entry.created):%Y-%m-%d %H:%M}",
        entry.labels,
        "-" if own is None else len(own),
        "-" if entry.accuracy is None else f"{entry.accuracy:.1%}",
        lesson if entry.task else entry.reason or entry.kind,
    )
