"""Names what a command is about to lose, and asks first if a person is at the terminal."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from ebll_ros.cli.common import err
from ebll_ros.errors import EbllError

if TYPE_CHECKING:
    from ebll_ros.store.entries import LessonEntry

YesFlag = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before something is lost.")]
_MOST_LISTED = 10


def is_interactive() -> bool:
    return sys.stdin.isatty() and err.is_terminal


def confirm(yes: bool, loss: Callable[[], str]) -> None:
    """`loss` says what would go, or gives "" if nothing would."""
    if not yes and is_interactive() and (text := loss()):
        err.print(text)
        if not typer.confirm("Go on?", err=True):
            raise EbllError("Nothing was changed.")


def dropping(cause: str, lessons: Sequence["LessonEntry"]) -> str:
    """`cause`, and under it a line for each of the newest `lessons`. Empty if there are none."""
    from ebll_ros.store.entries import describe_lesson

    lines = [f"  {describe_lesson(each)}" for each in lessons[-_MOST_LISTED:]]
    if len(lessons) > _MOST_LISTED:
        lines.append(f"  and {len(lessons) - _MOST_LISTED} older ones")
    return "\n".join([cause, *lines]) if lessons else ""
