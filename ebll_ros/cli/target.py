"""Where a command does its work: through the nodes that own a store, or on its folder."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from ebll_ros.cli.common import needing_ros, out, overrides
from ebll_ros.errors import EbllError

if TYPE_CHECKING:
    from ebll_ros.nodes.client.client import Client
    from ebll_ros.nodes.client.replies import Change
    from ebll_ros.registry.registry import Decision, ModelRegistry
    from ebll_ros.store.store import Store

StoreOrNodes = Annotated[
    str,
    typer.Argument(
        metavar="STORE", help="The model store's folder, or ros:NAMESPACE for nodes anywhere."
    ),
]

_PREFIX = "ros:"
_DISCOVERY_SECONDS = 15


class Nodes(NamedTuple):
    """`store` is None if they were named by namespace, and so may be on another machine."""

    namespace: str
    domain_id: int | None = None
    store: "Store | None" = None

    def connect(self) -> "Client":
        try:
            with needing_ros():
                from ebll_ros.nodes.client.client import Client
        except EbllError as error:
            if not self.store:
                raise
            raise EbllError(f"Running nodes own the store {self.store.path}. {error}") from None
        return Client(self.namespace, self.domain_id, _DISCOVERY_SECONDS)

    def path(self, path: Path) -> Path:
        """As the nodes must hear it, since their working folder is not ours."""
        return path.expanduser().absolute() if self.store else path


def folder_of(target: str) -> "Store | None":
    """None if the argument names nodes."""
    from ebll_ros.store.store import Store

    return None if target.startswith(_PREFIX) else Store(target)


def owner(target: str) -> "Nodes | Store":
    """The nodes that are named or that own the store; or else the store itself."""
    from ebll_ros.store.locks import holder_of
    from ebll_ros.store.writer import ROLE

    store = folder_of(target)
    if not store:
        return Nodes(target.removeprefix(_PREFIX))
    holder = holder_of(store, ROLE) if os.access(store.path, os.W_OK) else None
    if holder and holder.namespace:
        return Nodes(holder.namespace, holder.domain_id, store)
    return store


def running(target: str) -> Nodes:
    """For what only nodes can do."""
    found = owner(target)
    if not isinstance(found, Nodes):
        raise EbllError(
            f"This needs running nodes, and none own the store {found.path}. Start them with "
            "`ros2 launch ebll_ros ebll.launch.py`, or name their namespace as in ros:/robot."
        )
    return found


def refuse_settings(settings: list[str] | None) -> None:
    if settings:
        raise EbllError("Running nodes go by their own parameters, so --set cannot be used.")


def change(
    found: "Nodes | Store",
    settings: list[str] | None,
    ask: Callable[["Client"], "Change"],
    make: Callable[["ModelRegistry"], "Decision"],
    creates: bool = False,
) -> None:
    """`ask` the nodes for a change, or `make` it on the folder, and say what came of it."""
    if isinstance(found, Nodes):
        refuse_settings(settings)
        with found.connect() as client:
            out.print(ask(client).message)
        return
    from ebll_ros.registry.registry import ModelRegistry
    from ebll_ros.settings.lessons import RegistrySettings
    from ebll_ros.settings.serving import UnknownSettings
    from ebll_ros.store.writer import Writer

    # Under manual promotion a change still goes live, unless it would take staged lessons along.
    values = {"promotion": "manual", **overrides(settings, RegistrySettings, UnknownSettings)}
    if not creates:
        _ = found.id
    with closing(Writer(found)) as writer:
        registry = ModelRegistry(writer, values)
        decision = make(registry)
        out.print(decision.reason)
        if not decision.live:
            out.print(f"Version {decision.version} awaits promotion.")
        registry.tidy()
