"""`ebll lessons` and `ebll undo`"""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from ebll_ros.cli.common import JsonFlag, SetOption, out, print_json, print_table
from ebll_ros.cli.losses import YesFlag, confirm
from ebll_ros.cli.target import StoreOrNodes, change, folder_of, owner, running

if TYPE_CHECKING:
    from ebll_ros.store.entries import LessonEntry


def lessons(
    store: StoreOrNodes,
    version: Annotated[
        int, typer.Option(min=0, help="Whose lessons. 0: the version that new lessons build on.")
    ] = 0,
    as_json: JsonFlag = False,
) -> None:
    """List the lessons that a version holds, oldest first."""
    entries = lessons_in(store, version)
    if as_json:
        print_json(entries)
    elif entries:
        print_table(("id", "taught", "task", "frames", "labels"), map(_row, entries))
    else:
        out.print("Nothing has been taught yet.")


def undo(
    store: StoreOrNodes,
    lesson: Annotated[str, typer.Argument(help="The lesson's ID, from `ebll lessons`.")],
    yes: YesFlag = False,
    settings: SetOption = None,
) -> None:
    """Take one lesson out and keep the later ones, as a new version."""

    def loss() -> str:
        from ebll_ros.store.catalog import listed
        from ebll_ros.store.entries import describe_lesson, lesson_named

        entry = lesson_named(lesson, lessons_in(store))
        text = f"This takes out {describe_lesson(entry)}."
        if entry.only_lesson_of:
            text += (
                f" No other lesson taught {listed(entry.only_lesson_of)}, which will be unknown."
            )
        return text

    confirm(yes, loss)
    change(
        owner(store),
        settings,
        lambda client: client.undo(lesson),
        lambda registry: registry.undo(lesson),
    )


def lessons_in(store: str, version: int = 0) -> "list[LessonEntry]":
    """0 is the version that new lessons build on."""
    from ebll_ros.store.entries import lessons_of

    if folder := folder_of(store):
        chosen = folder.version(version) if version else folder.open_staged()
        return lessons_of(chosen.manifest, folder.blobs)
    with running(store).connect() as client:
        return client.lessons(version)


def _row(entry: "LessonEntry") -> tuple[object, ...]:
    labels = ", ".join(entry.labels) or "(the background)"
    if entry.kind == "reject":
        labels = f"(a rejection of) {labels}"
    made = f"{datetime.fromtimestamp(entry.created):%Y-%m-%d %H:%M}" if entry.created else "earlier"
    return (
        entry.id,
        made,
        entry.task or "-",
        entry.frames,
        labels if entry.can_undo else f"{labels} (cannot be undone)",
    )
