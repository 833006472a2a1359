"""The manager's services for versions and labels."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from ebll_ros import srv
from ebll_ros.errors import EbllError
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.data_folders import confined
from ebll_ros.nodes.common.messages import label_entries, lesson_message, version_message
from ebll_ros.nodes.common.threaded import Pool, printable
from ebll_ros.registry.decision import Decision
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.settings.base import check_names
from ebll_ros.settings.nodes import FolderSettings
from ebll_ros.store.archive import export_archive
from ebll_ros.store.backup import write_backup
from ebll_ros.store.entries import lessons_of
from ebll_ros.store.files import writing

_WITH_CUTOUTS = ("ebll-with-cutouts", "ebll-with-maps")


class VersionServices:
    """`using_store` is entered around each request."""

    def __init__(
        self,
        node: Base,
        registry: ModelRegistry,
        using_store: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._registry = registry
        self._store = registry.store
        self._folders = node.settings.of(FolderSettings)

        def offer(kind: Any, name: str, handler: Callable[[Any, Any], None], pool: Pool) -> None:
            def handle(request: Any, response: Any) -> None:
                with using_store():
                    handler(request, response)

            node.serve(kind, name, handle, pool)

        changes: dict[str, tuple[Any, Callable[[Any], Decision]]] = {
            "promote": (srv.SelectVersion, lambda request: registry.promote(request.version)),
            "rollback": (srv.SelectVersion, lambda request: registry.rollback(request.version)),
            "rename_label": (srv.RenameLabel, self._rename),
            "forget_label": (srv.ForgetLabel, lambda request: registry.forget(request.label)),
            "undo_lesson": (srv.UndoLesson, lambda request: registry.undo(request.lesson)),
        }
        # Short requests are served in the order in which they came. Files can take minutes.
        short = Pool(1, "versions")
        files = Pool(1, "files")
        for name, (kind, change) in changes.items():
            offer(kind, name, partial(_change, change), short)
        offer(srv.ListVersions, "list_versions", self._list_versions, short)
        offer(srv.ListLabels, "list_labels", self._list_labels, short)
        offer(srv.ListLessons, "list_lessons", self._list_lessons, short)
        offer(srv.ImportModel, "import_model", partial(_change, self._import), files)
        offer(srv.MergeModel, "merge_model", partial(_change, self._merge), files)
        offer(srv.ExportModel, "export_model", self._export, files)

    def _rename(self, request: Any) -> Decision:
        return self._registry.rename(request.label, request.new_label, request.distinct)

    def _import(self, request: Any) -> Decision:
        return self._registry.import_model(confined(request.path, self._folders))

    def _merge(self, request: Any) -> Decision:
        return self._registry.merge(confined(request.path, self._folders), request.choices)

    def _list_versions(self, request: Any, response: Any) -> None:
        pointer = self._store.pointer()
        committed = (
            each for each in self._store.readable_manifests() if each.number <= pointer.newest
        )
        response.versions = [version_message(each, pointer.live) for each in committed]

    def _list_labels(self, request: Any, response: Any) -> None:
        live = self._registry.shared.version(self._registry.writer.pointer.live)
        response.labels = label_entries(live.model)

    def _list_lessons(self, request: Any, response: Any) -> None:
        shared = self._registry.shared
        version = shared.version(request.version or shared.pointer.staged)
        response.lessons = list(map(lesson_message, lessons_of(version.manifest, version.blobs)))

    def _export(self, request: Any, response: Any) -> None:
        check_names(
            [request.format or "ebll"], ["ebll", *_WITH_CUTOUTS, "onnx", "backup"], "format"
        )
        if not request.path:
            raise EbllError("The path is empty: give the new file a name.")
        path = confined(request.path, self._folders)
        version = self._store.version(request.version or self._registry.writer.pointer.live)
        with writing(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
        response.path = printable(str(path))
        response.message = f"Wrote version {version.number} to {response.path}."
        if request.format == "backup":
            response.message = f"Wrote {response.path}. {write_backup(self._store, path)}"
        elif request.format == "onnx":
            # onnx is large, and few managers ever need it.
            from ebll_ros.perception.onnx_export import export_onnx

            export_onnx(self._store, version, path)
        else:
            cutouts = request.format in _WITH_CUTOUTS
            response.message += f" {export_archive(version, path, request.with_holdout, cutouts)}"


def _change(change: Callable[[Any], Decision], request: Any, response: Any) -> None:
    decision = change(request)
    response.version = decision.version
    response.message = printable(decision.outcome())
