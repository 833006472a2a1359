"""`ebll play`"""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ebll_ros.cli.common import (
    JsonFlag,
    TopicOption,
    needing_ros,
    out,
    progress_bars,
    warn,
)
from ebll_ros.errors import EbllError

if TYPE_CHECKING:
    from ebll_bench.replay.result import ReplayResult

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
    from ebll_ros.simulation.replay.playback import Playback, check_bag
    from ebll_ros.sources.bags.reader import Bag

    with needing_ros():
        from ebll_bench.replay.run import RunningNodes, replay
        from ebll_ros.nodes.client.connection import Connection

    bag = Bag(source, topic)
    playback = Playback(lossless, rate, repeat, wait, teach, clock)
    check_bag(bag, playback)
    with progress_bars() as progress, closing(Connection(namespace)) as ros:
        result = replay(RunningNodes(ros), bag, playback, progress).result
    print_replay(result, as_json)


def print_replay(result: "ReplayResult", as_json: bool) -> None:
    from ebll_bench.replay.table import print_result

    warn(result.warnings)
    if as_json:
        print(result.model_dump_json())
    else:
        print_result(result, out)
    failed = [each for each in result.lessons if each.state != "SUCCEEDED"]
    if failed:
        raise EbllError(" ".join(f"Task {each.task!r}: {each.message}" for each in failed))
