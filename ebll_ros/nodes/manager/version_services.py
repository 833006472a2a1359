"""The manager's services for versions and labels."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ebll_ros import srv
from ebll_ros.errors import EbllError
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.data_folders import confined
from ebll_ros.nodes.common.messages import label_entries, version_message
from ebll_ros.nodes.common.threaded import printable
from ebll_ros.registry.registry import Decision, ModelRegistry
from ebll_ros.settings.base import check_names
from ebll_ros.settings.nodes import FolderSettings
from ebll_ros.store.archive import export_archive
from ebll_ros.store.files import writing

Offer = Callable[[Any, str, Callable[[Any, Any], None]], None]


class VersionServices:
    def __init__(self, node: Base, registry: ModelRegistry, offer: Offer) -> None:
        self._registry, self._store = registry, registry.store
        self._folders = folders = node.settings.of(FolderSettings)
        changes: dict[str, tuple[Any, Callable[[Any], Decision]]] = {
            "promote": (srv.SelectVersion, lambda asked: registry.promote(asked.version)),
            "rollback": (srv.SelectVersion, lambda asked: registry.rollback(asked.version)),
            "rename_label": (srv.RenameLabel, lambda a: registry.rename(a.label, a.new_label)),
            "forget_label": (srv.ForgetLabel, lambda asked: registry.forget(asked.label)),
            "import_model": (srv.ImportModel, lambda a: registry.adopt(confined(a.path, folders))),
        }
        for name, (kind, change) in changes.items():
            offer(kind, name, partial(_change, change))
        offer(srv.ListVersions, "list_versions", self._list_versions)
        offer(srv.ListLabels, "list_labels", self._list_labels)
        offer(srv.ExportModel, "export_model", self._export)

    def _list_versions(self, request: Any, response: Any) -> None:
        live = self._registry.writer.pointer.live
        response.versions = [version_message(each, live) for each in self._store.manifests()]

    def _list_labels(self, request: Any, response: Any) -> None:
        response.labels = label_entries(
            self._store.version(self._registry.writer.pointer.live).model
        )

    def _export(self, request: Any, response: Any) -> None:
        check_names([request.format or "ebll"], ["ebll", "onnx"], "format")
        if not request.path:
            raise EbllError("The path is empty: give the new file a name.")
        path = confined(request.path, self._folders)
        version = self._store.version(request.version or self._registry.writer.pointer.live)
        with writing(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
        if request.format == "onnx":
            # onnx is large, and few managers ever need it.
            from ebll_ros.recognition.onnx_export import export_onnx

            export_onnx(self._store, version, path)
        else:
            export_archive(version, path, request.with_holdout)
        response.path = printable(str(path))
        response.message = f"Wrote version {version.number} to {response.path}."


def _change(change: Callable[[Any], Decision], request: Any, response: Any) -> None:
    decision = change(request)
    waits = "" if decision.live else f" Version {decision.version} awaits promotion."
    response.version, response.message = decision.version, printable(decision.reason + waits)
