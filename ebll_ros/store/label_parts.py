"""The names of stored parts. One that belongs to a label or a task goes when that is forgotten."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")

NETWORK_PREFIX = "network."
PRIOR = "prior"
"""What was measured on the backbone's embedding when the store was made.

`spread`: its total variance over views of one drawn object.
`early`: how many of its numbers come before those of the last stage.
"""
CUTOUTS = "cutouts"
"""Small pictures of a label's object, for rehearsal."""
MAPS = "maps"
"""Feature maps, from which pictures can be roughly rebuilt. Only format 3 wrote or used them."""
REHEARSAL = (CUTOUTS, MAPS)
"""Unlike other parts, these can be deleted from under a version, which then opens without them."""
_PREFIX = "label"


def label_part(label: int, kind: str) -> str:
    return f"{_PREFIX}.{label}.{kind}"


def label_of(name: str) -> int | None:
    """None for a part that belongs to no label."""
    prefix, _, rest = name.partition(".")
    return int(rest.partition(".")[0]) if prefix == _PREFIX else None


def task_of(name: str) -> int | None:
    """None for a part that belongs to no task."""
    is_of_task = kind_of(name).isdigit() and not name.startswith(NETWORK_PREFIX)
    return int(kind_of(name)) if is_of_task else None


def kind_of(name: str) -> str:
    return name.rpartition(".")[2]


def label_parts(parts: Mapping[str, T], kind: str) -> dict[int, T]:
    """Every label's part of one kind, by the label's ID."""
    owners = ((label_of(name), part) for name, part in parts.items() if kind_of(name) == kind)
    return {label: part for label, part in owners if label is not None}
