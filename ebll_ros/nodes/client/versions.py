"""The client's calls that list and change labels, lessons and versions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from ebll_ros import srv
from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.client.replies import Change
from ebll_ros.nodes.common.messages import (
    seconds_of,
)
from ebll_ros.store.entries import LabelEntry, LessonEntry, VersionEntry


class VersionCalls:
    ros: Connection

    def labels(self) -> list[LabelEntry]:
        """List the labels that have been taught."""
        return list(map(_label_of, self.ros.call(srv.ListLabels, "list_labels").labels))

    def versions(self) -> list[VersionEntry]:
        """List the stored versions, oldest first."""
        response = self.ros.call(srv.ListVersions, "list_versions")
        return list(map(version_of, response.versions))

    def rename(self, label: str, new_label: str, *, distinct: bool = False) -> Change:
        """Rename a label. With `distinct`, it may differ from another only in case or spacing."""
        fields = {"label": label, "new_label": new_label, "distinct": distinct}
        return self._change(srv.RenameLabel, "rename_label", **fields)

    def forget(self, label: str) -> Change:
        """Remove a label, as a new version, and erase its pictures from all versions."""
        return self._change(srv.ForgetLabel, "forget_label", label=label)

    def promote(self, version: int = 0) -> Change:
        """Make a version live, even one that the gate refused. 0 means the staged version."""
        return self._change(srv.SelectVersion, "promote", version=version)

    def rollback(self, version: int = 0) -> Change:
        """Go back to a version (0: the one before), and cancel the jobs whose lessons it lacks."""
        return self._change(srv.SelectVersion, "rollback", version=version)

    def import_model(self, path: str | Path) -> Change:
        """Replace the current model, with all of its labels, by an exported one."""
        return self._change(srv.ImportModel, "import_model", path=str(path))

    def merge(self, path: str | Path, choices: Sequence[str] = ()) -> Change:
        """Add the labels of another store, or of an export. `choices` are as in `MergeModel`."""
        return self._change(srv.MergeModel, "merge_model", path=str(path), choices=list(choices))

    def export_model(
        self,
        path: str | Path,
        *,
        version: int = 0,
        format: Literal["ebll", "ebll-with-cutouts", "ebll-with-maps", "onnx", "backup"] = "ebll",
        with_holdout: bool = False,
    ) -> Path:
        """Write a version or a backup as a new file. Returns its path on the manager's machine."""
        response = self.ros.call(
            srv.ExportModel,
            "export_model",
            path=str(path),
            version=version,
            format=format,
            with_holdout=with_holdout,
        )
        return Path(response.path)

    def lessons(self, version: int = 0) -> list[LessonEntry]:
        """List a version's lessons, oldest first. 0 is the one that new lessons build on."""
        response = self.ros.call(srv.ListLessons, "list_lessons", version=version)
        return list(map(_lesson_of, response.lessons))

    def undo(self, lesson: str) -> Change:
        """Take the lesson with this ID out, and keep the later ones, as a new version."""
        return self._change(srv.UndoLesson, "undo_lesson", lesson=lesson)

    def _change(self, kind: Any, name: str, **fields: Any) -> Change:
        response = self.ros.call(kind, name, **fields)
        return Change(response.version, response.message)


def _label_of(message: Any) -> LabelEntry:
    return LabelEntry(message.id, message.name, list(message.tasks), message.frames)


def version_of(message: Any) -> VersionEntry:
    entry = VersionEntry(*(getattr(message, name) for name in VersionEntry._fields))
    return entry._replace(
        created=seconds_of(message.created),
        accuracy=None if math.isnan(message.accuracy) else message.accuracy,
    )


def _lesson_of(message: Any) -> LessonEntry:
    entry = LessonEntry(*(getattr(message, name) for name in LessonEntry._fields))
    return entry._replace(created=seconds_of(message.created))
