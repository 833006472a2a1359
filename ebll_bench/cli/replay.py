"""`ebll bench replay`"""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from ebll_bench.cli.common import (
    PlotOption,
    check_plot,
    node_overrides,
)
from ebll_ros.cli.common import (
    JsonFlag,
    SetOption,
    TopicOption,
    needing_own_nodes,
    progress_bars,
)
from ebll_ros.cli.play import Lossless, Rate, Repeat, Teach, Wait, print_replay
from ebll_ros.errors import EbllError


def command(
    source: Annotated[Path, typer.Argument(help="A bag, or photos as for `ebll bag`.")],
    topic: TopicOption = "",
    lossless: Lossless = False,
    rate: Rate = 0.0,
    repeat: Repeat = 1,
    wait: Wait = True,
    teach: Teach = True,
    store: Annotated[
        Path | None, typer.Option(help="Start from a copy of this store.", show_default="a new one")
    ] = None,
    in_place: Annotated[
        bool, typer.Option("--in-place", help="Use --store itself, and create it if absent.")
    ] = False,
    tasks: Annotated[
        int | None, typer.Option(help="For photos: split the labels into this many tasks.")
    ] = None,
    matrix: Annotated[
        bool, typer.Option(help="For photos: test after every task, not only after the last.")
    ] = True,
    untaught: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="For photos: objects that are never taught. Counts how many still get a name.",
        ),
    ] = None,
    default_engine: Annotated[
        bool,
        typer.Option(
            "--default-engine",
            help="With --lossless: let the classifier choose its engine, as on a robot, "
            "in place of onnxruntime in fp32.",
        ),
    ] = False,
    method: Annotated[str, typer.Option(help="ebll (default), lwf, ewc, frozen, ...")] = "",
    image_size: Annotated[int | None, typer.Option(help="Input size of a new store.")] = None,
    plot: PlotOption = None,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Start the nodes, play a bag or photos to them, and report latency, drops and accuracy."""
    from ebll_bench.replay.photos import record_photos
    from ebll_bench.stores import copy_store
    from ebll_ros.settings.pixels import PixelSettings
    from ebll_ros.simulation.replay.playback import Playback
    from ebll_ros.sources.bags.reader import Bag, is_bag
    from ebll_ros.store.store import Store

    with needing_own_nodes():
        from ebll_bench.replay.own_nodes import replay_on_new_nodes

    flags = {"method": method or None, "image_size": image_size}
    pairs = [*(settings or ()), *(f"{k}={v}" for k, v in flags.items() if v is not None)]
    reserved = ["follow_labels", "cameras", "use_detections"]
    if lossless:
        reserved.append("reliability")
    values = node_overrides(pairs, reserved)
    if default_engine:
        values = {"engine": "auto"} | values
    pixel_range = PixelSettings.pick(values).range_or(Store(store).pixel_range() if store else None)
    playback = Playback(lossless, rate, repeat, wait, teach, pixel_range=pixel_range)
    check_plot(plot)
    if in_place and not store:
        raise EbllError("--in-place needs a --store.")
    if not source.exists():
        raise EbllError(f"There is no bag or folder {source}.")
    photos = source.is_dir() and not is_bag(source)
    if not photos and (tasks is not None or not matrix):
        raise EbllError("--tasks and --no-matrix are for photos. A bag's labels decide both.")
    if untaught and not photos:
        raise EbllError("--untaught is for a folder of photos, not for a bag.")
    with ExitStack() as undo:
        progress = undo.enter_context(progress_bars())
        scratch = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="ebll-replay-")))
        if store and not in_place:
            original = Store(store)
            original.open_live()  # Raises if the folder holds no store.
            copy_store(original, scratch / "store")
        skipped = []
        if photos:
            skipped = record_photos(source, scratch / "photos", tasks, matrix, untaught, progress)
        bag = Bag(scratch / "photos" if photos else source, topic)
        used = store.expanduser().absolute() if store and in_place else scratch / "store"
        result, trace, samples = replay_on_new_nodes(bag, used, playback, values, progress)
    result.source = str(source)
    result.warnings = [*skipped, *result.warnings]
    if plot:
        from ebll_bench.replay.plot import save_timeline

        save_timeline(trace.frames, samples, plot)
    print_replay(result, as_json)
