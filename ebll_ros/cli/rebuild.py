"""`ebll rebuild`"""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ebll_ros.child import usable_cores
from ebll_ros.cli.common import SetOption, out, overrides, progress_bars, warn
from ebll_ros.cli.following import watcher
from ebll_ros.cli.target import Nodes, change, owner
from ebll_ros.errors import EbllError

if TYPE_CHECKING:
    from ebll_ros.registry.decision import Decision
    from ebll_ros.registry.registry import ModelRegistry


def command(
    store: Annotated[Path, typer.Argument(metavar="STORE", help="The model store's folder.")],
    drop_others: Annotated[
        bool, typer.Option("--drop-others", help="Go on without the labels that have no cut-outs.")
    ] = False,
    to: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Only write the result, for `ebll import`. Nodes may then go on running.",
        ),
    ] = None,
    settings: SetOption = None,
) -> None:
    """Learn the labels afresh from ebll-rehearsal's cut-outs, as with `--set backbone=NAME`."""
    from ebll_ros.jobs.local import GROUPS
    from ebll_ros.jobs.rebuilding import Rebuild
    from ebll_ros.store.catalog import listed
    from ebll_ros.store.spool import spools
    from ebll_ros.store.store import Store

    source = Store(store)
    _ = source.id  # Raises if there is no store.
    if source.replica_file.exists():
        raise EbllError(f"{store} is a robot's replica. Rebuild the workstation's store.")
    if to and to.exists():
        raise EbllError(f"{to} exists already.")
    if not to and isinstance(owner(str(store)), Nodes):
        raise EbllError(
            f"Running nodes own {store}. Stop them, or give --to with a file in their "
            "data_folders, and then `ebll import` that."
        )
    version = source.version(source.pointer().staged)

    def check_at_rest() -> None:
        if any(spools(source)) or source.pointer().staged != version.number:
            raise EbllError(
                f"{store} has a lesson in progress or a new version, which a rebuild would lose. "
                "Nothing was changed. Try again when no lesson runs."
            )

    check_at_rest()
    values = overrides([f"training_threads={usable_cores()}", *(settings or ())], *GROUPS)
    with tempfile.TemporaryDirectory(prefix="ebll-rebuild-") as folder:
        rebuild = Rebuild(source, version, values, Path(folder))
        if rebuild.others and not drop_others:
            raise EbllError(
                f"There are no cut-outs of {listed(rebuild.others)}. Teach that again with "
                "`--method ebll-rehearsal`, or do without it: --drop-others."
            )
        file = to or Path(folder, "rebuilt.ebll")
        with progress_bars() as progress:
            verdict = rebuild.run(file, progress, watcher(progress, 0))
        warn(rebuild.notes)
        if to:
            out.print(f"Wrote {to}, which holds pictures. {verdict.reason}")
            return
        if not verdict.accepted:
            raise EbllError(
                f"The rebuilt model is refused, and nothing was changed. {verdict.reason} "
                "To take it all the same, give --to, and import that file."
            )

        def imported(registry: "ModelRegistry") -> "Decision":
            check_at_rest()
            return registry.import_model(file)

        out.print(f"Rebuilt. {verdict.reason}")
        change(source, None, lambda client: client.import_model(file), imported)
