"""`ebll pause`, `ebll resume` and `ebll cancel`"""

from typing import Annotated

import typer

from ebll_ros.cli.common import out
from ebll_ros.cli.target import StoreOrNodes, running


def pause(store: StoreOrNodes) -> None:
    """Pause training, for example on battery power. Quick versions are still made."""
    with running(store).connect() as client:
        out.print(client.pause())


def resume(store: StoreOrNodes) -> None:
    """Resume paused training."""
    with running(store).connect() as client:
        out.print(client.resume())


def cancel(
    store: StoreOrNodes,
    job: Annotated[str, typer.Argument(help="A job's ID. Default: every job.")] = "",
) -> None:
    """Cancel one job or all jobs. Quick versions that they have made are kept."""
    with running(store).connect() as client:
        out.print(client.cancel(job))
