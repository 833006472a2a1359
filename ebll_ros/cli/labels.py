"""`ebll labels`, `ebll rename` and `ebll forget`"""

from typing import Annotated

import typer

from ebll_ros.cli.common import JsonFlag, SetOption, open_version, out, print_json, print_table
from ebll_ros.cli.lessons import lessons_in
from ebll_ros.cli.losses import YesFlag, confirm, dropping
from ebll_ros.cli.target import StoreOrNodes, change, folder_of, owner, running

Label = Annotated[str, typer.Argument(help="The label's name.")]


def labels(store: StoreOrNodes, as_json: JsonFlag = False) -> None:
    """List the labels of the live version."""
    from ebll_ros.store.entries import labels_of

    if folder := folder_of(store):
        entries = labels_of(open_version(folder).model)
    else:
        with running(store).connect() as client:
            entries = client.labels()
    if as_json:
        print_json(entries)
    elif entries:
        rows = ((each.id, each.name, each.frames, ", ".join(each.tasks)) for each in entries)
        print_table(("id", "label", "frames", "tasks"), rows)
    else:
        out.print("Nothing has been taught yet.")


def rename(
    store: StoreOrNodes,
    label: Label,
    new_label: Annotated[str, typer.Argument(help="Its new name.")],
    distinct: Annotated[
        bool,
        typer.Option("--distinct", help="Allow a name that is another's but for case or spacing."),
    ] = False,
    settings: SetOption = None,
) -> None:
    """Rename a label. Its ID does not change."""
    change(
        owner(store),
        settings,
        lambda client: client.rename(label, new_label, distinct=distinct),
        lambda registry: registry.rename(label, new_label, distinct),
    )


def forget(
    store: StoreOrNodes, label: Label, yes: YesFlag = False, settings: SetOption = None
) -> None:
    """Remove a label, and erase its pictures. A rollback brings the label back without them."""

    def loss() -> str:
        from ebll_ros.store.catalog import clean_name

        name = clean_name(label, "label")
        lessons = [each for each in lessons_in(store) if name in each.labels]
        return dropping(
            f"This removes {name!r}, erases its pictures for good, and drops its part of:", lessons
        )

    confirm(yes, loss)
    change(
        owner(store),
        settings,
        lambda client: client.forget(label),
        lambda registry: registry.forget(label),
    )
