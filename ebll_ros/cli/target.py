"""Decides whether a command goes through running nodes or works directly on a store's folder."""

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
    from ebll_ros.registry.decision import Decision
    from ebll_ros.registry.registry import ModelRegistry
    from ebll_ros.store.store import Store

StoreOrNodes = Annotated[
    str,
    typer.Argument(
        metavar="STORE",
        help="The model store's folder, or ros:/NAMESPACE to reach running nodes on any machine.",
    ),
]

_PREFIX = "ros:"
_DISCOVERY_SECONDS = 15


class Nodes(NamedTuple):
    """The address of running nodes.

    `store` is None if the user named them by namespace, in which case they may be on another
    machine.
    """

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
        """Return `path` as it should be sent to the nodes.

        For nodes on this machine it is made absolute, since their working directory differs.
        """
        return path.expanduser().absolute() if self.store else path


def folder_of(target: str) -> "Store | None":
    """Return the store that the STORE argument names, or None if it is `ros:NAMESPACE`."""
    from ebll_ros.store.store import Store

    return None if target.startswith(_PREFIX) else Store(target)


def owner(target: str) -> "Nodes | Store":
    """Return the nodes that `target` names or that own its store, or else the store itself."""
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
    """Return the nodes for `target`, or raise if no running nodes own its store."""
    found = owner(target)
    if not isinstance(found, Nodes):
        raise EbllError(
            f"This needs running nodes, and none own the store {found.path}. Start them with "
            "`ros2 launch ebll_ros ebll.launch.py`, or name their namespace as in ros:/robot."
        )
    return found


def refuse_settings(settings: list[str] | None) -> None:
    if settings:
        raise EbllError("Running nodes use their own parameters, so --set cannot be used.")


def change(
    found: "Nodes | Store",
    settings: list[str] | None,
    through_nodes: Callable[["Client"], "Change"],
    on_registry: Callable[["ModelRegistry"], "Decision"],
    creates: bool = False,
) -> None:
    """Make one change to the model, such as a rename or a rollback, and print the result.

    Calls `through_nodes` if `found` is running nodes, and `on_registry` if it is a store's folder.
    The store must already exist unless `creates` is set.
    """
    if isinstance(found, Nodes):
        refuse_settings(settings)
        with found.connect() as client:
            out.print(through_nodes(client).message)
        return
    from ebll_ros.registry.registry import ModelRegistry
    from ebll_ros.settings.gate import GateSettings
    from ebll_ros.settings.lessons import RegistrySettings
    from ebll_ros.settings.serving import UnknownSettings
    from ebll_ros.store.writer import Writer

    groups = RegistrySettings, GateSettings, UnknownSettings
    values = overrides(settings, *groups)
    if not creates:
        _ = found.id  # Raises if there is no store, before `Writer` can create one.
    with closing(Writer(found)) as writer:
        registry = ModelRegistry(writer, values)
        decision = on_registry(registry)
        registry.tidy()
        out.print(decision.outcome())
