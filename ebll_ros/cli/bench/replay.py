"""`ebll bench replay` and `ebll play`"""

import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ebll_ros.cli.common import (
    JsonFlag,
    PlotOption,
    SetOption,
    TopicOption,
    check_plot,
    needing_own_nodes,
    needing_ros,
    out,
    overrides,
    progress_bars,
    warn,
)
from ebll_ros.errors import EbllError

if TYPE_CHECKING:
    from ebll_ros.benchmarks.ros.replay.result import ReplayResult

Lossless = Annotated[
    bool,
    typer.Option(
        "--lossless/--paced", help="Wait for the answer to each frame, or keep the recorded pace."
    ),
]
Rate = Annotated[
    float, typer.Option(metavar="HZ", help="Frames a second, when paced. 0: as recorded.")
]
Repeat = Annotated[int, typer.Option(min=1, help="Play the bag this many times.")]
Wait = Annotated[bool, typer.Option(help="After a lesson, pause the bag until its job has ended.")]
Teach = Annotated[bool, typer.Option(help="Learn from the frames that are marked TEACH.")]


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
    from ebll_ros.benchmarks.ros.replay.photos import record_photos
    from ebll_ros.benchmarks.ros.replay.playback import Playback
    from ebll_ros.settings.nodes import NODE_SETTINGS
    from ebll_ros.settings.pixels import PixelSettings
    from ebll_ros.sources.bags.reader import Bag, is_bag
    from ebll_ros.store.store import Store

    with needing_own_nodes():
        from ebll_ros.benchmarks.ros.replay.launch import copy_store, replay_on_new_nodes

    flags = {"method": method or None, "image_size": image_size}
    pairs = [*(settings or ()), *(f"{k}={v}" for k, v in flags.items() if v is not None)]
    values = overrides(pairs, *(group for groups in NODE_SETTINGS.values() for group in groups))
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
            copy_store(store, scratch / "store")
        skipped = []
        if photos:
            skipped = record_photos(source, scratch / "photos", tasks, matrix, untaught, progress)
        bag = Bag(scratch / "photos" if photos else source, topic)
        used = store.expanduser().absolute() if store and in_place else scratch / "store"
        result, trace, samples = replay_on_new_nodes(bag, used, playback, values, progress)
    result.source, result.warnings = str(source), [*skipped, *result.warnings]
    if plot:
        from ebll_ros.benchmarks.ros.replay.plot import save_timeline

        save_timeline(trace.frames, samples, plot)
    _print(result, as_json)


def play(
    source: Annotated[Path, typer.Argument(metavar="BAG", help="ROS 1, sqlite3 or MCAP.")],
    topic: TopicOption = "",
    lossless: Lossless = False,
    rate: Rate = 0.0,
    repeat: Repeat = 1,
    wait: Wait = True,
    teach: Teach = True,
    clock: Annotated[bool, typer.Option("--clock", help="Publish the stamps on /clock.")] = False,
    namespace: Annotated[str, typer.Option(help="Of the nodes.")] = "",
    as_json: JsonFlag = False,
) -> None:
    """Play a bag's images and labels to nodes that are running, and report what they answer."""
    from ebll_ros.benchmarks.ros.replay.playback import Playback, check_bag
    from ebll_ros.sources.bags.reader import Bag

    with needing_ros():
        from ebll_ros.benchmarks.ros.replay.run import Nodes, replay
        from ebll_ros.nodes.client.connection import Connection

    bag, playback = Bag(source, topic), Playback(lossless, rate, repeat, wait, teach, clock)
    check_bag(bag, playback)
    with progress_bars() as progress, closing(Connection(namespace)) as ros:
        result = replay(Nodes(ros), bag, playback, progress).result
    _print(result, as_json)


def _print(result: "ReplayResult", as_json: bool) -> None:
    from ebll_ros.benchmarks.ros.replay.table import print_result

    warn(result.warnings)
    if as_json:
        print(result.model_dump_json())
    else:
        print_result(result, out)
    if failed := [each for each in result.lessons if each.state != "SUCCEEDED"]:
        raise EbllError(" ".join(f"Task {each.task!r}: {each.message}" for each in failed))
