"""Reads and changes the parameters of other nodes, as `ros2 param` does."""

from typing import Any

from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter, parameter_value_to_python

from ebll_ros.errors import EbllError
from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.common.threaded import within

_SECONDS = 10
_REPEAT_SECONDS = 2


class RemoteParameters:
    """Any thread may call it, except the node's."""

    def __init__(self, ros: Connection) -> None:
        self._ros = ros
        self._clients: dict[str, Any] = {}

    def get(self, node: str, name: str) -> Any:
        request = GetParameters.Request(names=[name])
        values = self._call(GetParameters, node, "get_parameters", request).values
        if not values:
            raise EbllError(f"The node {node} has no parameter {name}.")
        return parameter_value_to_python(values[0])

    def set(self, node: str, name: str, value: float) -> None:
        parameter = Parameter(name, value=value).to_parameter_msg()
        request = SetParameters.Request(parameters=[parameter])
        (result,) = self._call(SetParameters, node, "set_parameters", request).results
        if not result.successful:
            raise EbllError(result.reason)

    def _call(self, kind: Any, node: str, service: str, request: Any) -> Any:
        own = self._ros.node
        name = f"{node}/{service}"

        def connect() -> Any:
            if name not in self._clients:
                self._clients[name] = own.create_client(kind, name)
            return self._clients[name]

        client = self._clients.get(name) or own.call_soon(connect).result(_SECONDS)
        is_present = self._ros.watchdog(client.service_is_ready, f"The node {node} is not running.")
        in_time = within(_SECONDS, f"The node {node} does not answer.")

        def check() -> None:
            is_present()
            in_time()

        return own.call(client, request, check, again=_REPEAT_SECONDS)
