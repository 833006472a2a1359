"""What `ebll teach` and `ebll correct` share: aiming at an object, and naming it."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from ebll_ros.images.frame import Aim, Annotation
    from ebll_ros.nodes.client.client import Client

Point = Annotated[
    tuple[int, int] | None,
    typer.Option(metavar="X Y", help="A pixel on the object, which is followed from there."),
]
Box = Annotated[
    tuple[int, int, int, int] | None,
    typer.Option(metavar="X Y WIDTH HEIGHT", help="Or a box around it, in the first frame."),
]
Track = Annotated[
    int, typer.Option(metavar="ID", help="Or its ID, from objects, unknown_objects or find.")
]
Distinct = Annotated[
    bool,
    typer.Option("--distinct", help="The label is new, though it is spelt much like a known one."),
]


def aim_of(
    point: tuple[int, int] | None, box: tuple[int, int, int, int] | None, track: int
) -> "Aim":
    """It is empty if none of the three is given."""
    from ebll_ros.images.aim import checked_aim
    from ebll_ros.images.frame import Aim, Region

    return checked_aim(point or (), Region(*box) if box else None, track) or Aim()


def labels_of(client: "Client") -> list[str]:
    return [each.name for each in client.labels()]


def agreed(
    annotation: "Annotation", distinct: bool, known: Callable[[], list[str]]
) -> tuple["Annotation", bool]:
    """Ask someone at a terminal whether the label is another spelling of a `known` one.

    Gives the annotation with the spelling to use, and whether that is distinct.
    """
    from ebll_ros.store.catalog import similar_label

    label = annotation.label
    is_asked = label and not distinct and sys.stdin.isatty()
    if not (similar := is_asked and similar_label(label, known())):
        return annotation, distinct
    if not typer.confirm(f"Is {label!r} the same as {similar!r}?", default=True, err=True):
        return annotation, True
    task = similar if annotation.task == label else annotation.task
    return replace(annotation, label=similar, task=task), False
