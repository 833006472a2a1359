"""`ebll export`, `ebll import`, `ebll merge`, `ebll backup` and `ebll restore`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ebll_ros.cli.common import SetOption, open_version, out, progress_bars
from ebll_ros.cli.lessons import lessons_in
from ebll_ros.cli.losses import YesFlag, confirm, dropping
from ebll_ros.cli.target import Nodes, StoreOrNodes, change, folder_of, owner, running
from ebll_ros.errors import EbllError

if TYPE_CHECKING:
    from ebll_ros.registry.decision import Decision
    from ebll_ros.registry.registry import ModelRegistry


def export(
    store: StoreOrNodes,
    file: Annotated[Path, typer.Argument(help="The file to create. NAME.onnx is written as ONNX.")],
    version: Annotated[
        int, typer.Option(min=0, help="The version to export. 0: the live one.")
    ] = 0,
    with_holdout: Annotated[
        bool, typer.Option("--with-holdout", help="Include the holdout's images.")
    ] = False,
    with_cutouts: Annotated[
        bool,
        typer.Option(
            "--with-cutouts",
            "--with-maps",
            help="Include ebll-rehearsal's cut-outs, which are pictures of the objects.",
        ),
    ] = False,
) -> None:
    """Write one version as a file to share: for `ebll import`, or as ONNX."""
    onnx = file.suffix.lower() == ".onnx"
    if onnx and with_holdout:
        raise EbllError("An ONNX file holds no images, so --with-holdout cannot be used.")
    if onnx and with_cutouts:
        raise EbllError("An ONNX file holds no images, so --with-cutouts cannot be used.")
    folder = folder_of(store)
    if not folder:
        kind = "onnx" if onnx else ("ebll-with-cutouts" if with_cutouts else "ebll")
        _through_nodes(store, file, version=version, format=kind, with_holdout=with_holdout)
    elif onnx:
        from ebll_ros.perception.onnx_export import export_onnx

        export_onnx(folder, open_version(folder, version), file)
        out.print(f"Wrote {file}.")
    else:
        from ebll_ros.store.archive import export_archive

        left_out = export_archive(open_version(folder, version), file, with_holdout, with_cutouts)
        out.print(f"Wrote {file}. {left_out}")


def backup(
    store: StoreOrNodes, file: Annotated[Path, typer.Argument(help="The file to create.")]
) -> None:
    """Write the whole store, with its pictures, as one file for `ebll restore`."""
    from ebll_ros.store.backup import write_backup

    if folder := folder_of(store):
        out.print(f"Wrote {file}. {write_backup(folder, file)}")
    else:
        _through_nodes(store, file, format="backup")


def restore(
    store: Annotated[Path, typer.Argument(metavar="STORE", help="A new or empty folder.")],
    file: Annotated[Path, typer.Argument(help="A file from `ebll backup`.")],
) -> None:
    """Make a store from a backup. A fleet's robots take it for the one that they followed."""
    from ebll_ros.store.backup import restore_backup
    from ebll_ros.store.store import Store

    out.print(restore_backup(file, Store(store)))


def _through_nodes(store: str, file: Path, **fields: Any) -> None:
    with running(store).connect() as client:
        from ebll_ros.srv import ExportModel

        out.print(client.ros.call(ExportModel, "export_model", path=str(file), **fields).message)


def import_(
    store: StoreOrNodes,
    file: Annotated[Path, typer.Argument(help="A file from `ebll export`.")],
    yes: YesFlag = False,
    settings: SetOption = None,
) -> None:
    """Verify an exported model, and replace the current model with it. Creates a missing store."""
    found = owner(store)
    if isinstance(found, Nodes) or found.exists():
        confirm(yes, lambda: dropping("The import takes the place of:", lessons_in(store)))
    path = found.path(file) if isinstance(found, Nodes) else file
    change(
        found,
        settings,
        lambda client: client.import_model(path),
        lambda registry: registry.import_model(path),
        creates=True,
    )


def merge(
    store: StoreOrNodes,
    other: Annotated[
        Path, typer.Argument(help="Another store's folder, or a file from `ebll export`.")
    ],
    choose: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[LABEL=]CHOICE",
            help="For a name that means different objects in the two: ours, theirs, both, or join "
            "if they are one object. Without LABEL, for all such names. Repeatable.",
        ),
    ] = None,
    settings: SetOption = None,
) -> None:
    """Add another store's labels to this one's, as a new version that the gate checks."""
    found = owner(store)
    choices = choose or []
    path = found.path(other) if isinstance(found, Nodes) else other.expanduser()

    def here(registry: "ModelRegistry") -> "Decision":
        with progress_bars() as progress:
            return registry.merge(path, choices, progress)

    change(found, settings, lambda client: client.merge(path, choices), here)
