"""Groups of settings as ROS parameters."""

from collections.abc import Callable
from itertools import chain
from typing import Any, TypeVar, get_args

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node

from ebll_ros.errors import EbllError
from ebll_ros.settings.base import Settings, check_names
from ebll_ros.settings.nodes import CHANGEABLE, EVERY_NODE, Groups

S = TypeVar("S", bound=Settings)

_OF_ROS = ("use_sim_time", "start_type_description_service", "qos_overrides.")


class Parameters:
    """Declares a node's groups, checks each change, and can be read from any thread."""

    def __init__(self, node: Node, groups: Groups) -> None:
        self._groups = groups
        self._fields = {name: f for group in groups for name, f in group.model_fields.items()}
        self.given: dict[str, Any] = {}
        """The values that the user has set."""
        self.on_change: list[Callable[[], None]] = []
        """Called on the executor's thread after each accepted change."""
        self._current: dict[type[Settings], Any] = {}
        # rclpy has no public way to list overrides, and would ignore a misspelled one.
        overrides = {
            name: parameter.value
            for name, parameter in node._parameter_overrides.items()
            if not name.startswith(_OF_ROS)
        }
        # A file may give every node's parameters under /**.
        every_group = chain(groups, *EVERY_NODE.values())
        known = {name for group in every_group for name in group.model_fields}
        check_names(overrides, known, "parameter")
        self._change(overrides)
        for group in groups:
            for name, value in self.of(group).model_dump(mode="json").items():
                descriptor = _descriptor(self._fields[name], read_only=group not in CHANGEABLE)
                node.declare_parameter(name, value, descriptor, ignore_override=True)
        node.add_on_set_parameters_callback(self._on_set)

    def of(self, group: type[S]) -> S:
        settings: S = self._current[group]
        return settings

    def _change(self, changes: dict[str, Any]) -> None:
        given = dict(self.given)
        for name, value in changes.items():
            if name in self._fields:
                given[name] = _plain(name, value, self._fields[name])
        self._current = {group: group.pick(given) for group in self._groups}
        self.given = given

    def _on_set(self, parameters: list[Any]) -> SetParametersResult:
        try:
            self._change({parameter.name: parameter.value for parameter in parameters})
        except EbllError as error:
            return SetParametersResult(successful=False, reason=str(error))
        for listener in self.on_change:
            listener()
        return SetParametersResult(successful=True)


def _plain(name: str, value: Any, field: FieldInfo) -> Any:
    if isinstance(field.default, list | tuple):
        # ROS reads [] as no value.
        return [] if value is None else value.tolist() if hasattr(value, "tolist") else value
    if isinstance(field.default, str) and not isinstance(value, str):
        raise EbllError(f"Bad setting {name}: YAML read it as {value!r}. Put the text in quotes.")
    return value


def _descriptor(field: FieldInfo, read_only: bool) -> ParameterDescriptor:
    # Dynamic typing lets 1 stand for 1.0, and [] for any list.
    descriptor = ParameterDescriptor(
        description=field.description, read_only=read_only, dynamic_typing=True
    )
    bounds = {
        key[0]: getattr(limit, key)
        for limit in field.metadata
        for key in ("ge", "gt", "le", "lt")
        if hasattr(limit, key)
    }
    if len(bounds) == 2 and field.annotation is int:
        descriptor.integer_range = [IntegerRange(from_value=bounds["g"], to_value=bounds["l"])]
    elif len(bounds) == 2 and field.annotation is float:
        low, high = float(bounds["g"]), float(bounds["l"])
        descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    elif isinstance(field.default, str):
        descriptor.additional_constraints = ", ".join(get_args(field.annotation))
    return descriptor
