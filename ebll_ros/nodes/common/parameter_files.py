"""Finds parameters that ROS would ignore in silence, because of the node that they stand under."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from ebll_ros.errors import EbllError
from ebll_ros.settings.console import ConsoleSettings
from ebll_ros.settings.nodes import EVERY_NODE, Groups

_GROUPS: dict[str, Groups] = {**EVERY_NODE, "console": (ConsoleSettings,)}
_TAKEN = {node: {x for each in own for x in each.model_fields} for node, own in _GROUPS.items()}
_SECTION = "ros__parameters"


def check_placement(arguments: Sequence[str], kind: str, name: str, namespace: str) -> None:
    """Check the command line of the node `name`, which is one of this `kind`.

    Every node checks all sections, so that none runs beside a neighbour that has refused to start.
    """
    kinds = {node: node for node in _TAKEN} | {name: kind}
    for option, value in pairwise(arguments):
        if option in ("-p", "--param"):
            node, _, parameter = value.partition(":=")[0].rpartition(":")
            if node in ("", name):
                _check_taken([parameter], kind, f"The option -p {value} is given to the {kind}")
        elif option == "--params-file":
            # ROS has read the file already, and refused it if it is not YAML.
            content = yaml.load(Path(value).read_bytes(), yaml.BaseLoader)
            sections = dict(_sections(content))
            for pattern, parameters in sections.items():
                place = f"In {value}, it stands under {pattern}"
                node = pattern.rpartition("/")[2]
                if node in kinds and _matches(pattern, namespace, node):
                    _check_taken(parameters, kinds[node], place)
                elif meant := _meant(pattern, parameters, namespace, list(sections)):
                    raise EbllError(
                        f"The parameter {parameters[0]} would be ignored. {place}, which is no "
                        f"node in the namespace {namespace}. Write /**/{meant}."
                    )


def _sections(content: Any, pattern: str = "") -> Iterator[tuple[str, list[str]]]:
    """Each node's pattern, whose parts may be nested keys, and the names of its parameters."""
    if isinstance(content, Mapping):
        for key, value in content.items():
            if key == _SECTION:
                yield pattern, list(value or ())
            else:
                yield from _sections(value, f"{pattern}/{key.strip('/')}")


def _matches(pattern: str, namespace: str, node: str) -> bool:
    wildcards = {"*": r"/\w+", "**": r"(/\w+)*"}
    parts = (wildcards.get(each, f"/{re.escape(each)}") for each in pattern.split("/")[1:])
    return bool(re.fullmatch("".join(parts), f"{namespace.rstrip('/')}/{node}"))


def _meant(pattern: str, parameters: list[str], namespace: str, patterns: list[str]) -> str:
    """The node whose name the pattern misspells, or gives without its namespace. Or else ""."""
    folder, _, node = pattern.rpartition("/")
    for meant in get_close_matches(node, _TAKEN, cutoff=0.8):
        is_ours = parameters and _TAKEN[meant].issuperset(parameters)
        if is_ours and node != meant and _matches(pattern, namespace, node):
            return meant
        # A file for several robots has a section for each, and this one is then another's.
        has_own = any(x.endswith(f"/{meant}") and _matches(x, namespace, meant) for x in patterns)
        if is_ours and not (folder or has_own):
            return meant
    return ""


def _check_taken(parameters: Sequence[str], kind: str, place: str) -> None:
    for parameter in parameters:
        owners = [node for node, taken in _TAKEN.items() if parameter in taken]
        if owners and kind not in owners:
            raise EbllError(
                f"The parameter {parameter} belongs to the {' and the '.join(owners)}. {place}, "
                f"where it would be ignored. Move it under /**/{owners[0]}."
            )
