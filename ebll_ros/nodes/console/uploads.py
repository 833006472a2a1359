"""Uploaded photos, which wait in the learner's data folder only until it has read them."""

import fcntl
import os
import re
import shutil
import tempfile
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from ebll_ros.errors import EbllError
from ebll_ros.images.errors import ImageError
from ebll_ros.images.pictures import open_picture
from ebll_ros.jobs.job import State
from ebll_ros.nodes.client.client import Client, Ticket
from ebll_ros.nodes.console.archives import unpack
from ebll_ros.nodes.console.learner_watch import LearnerWatch
from ebll_ros.nodes.console.remote_parameters import RemoteParameters
from ebll_ros.sources.video import SUFFIXES as VIDEO_SUFFIXES

_PREFIX = ".console-upload-"
"""Hidden, so that a lesson from the whole data folder skips it."""
_ZIP = ".zip"
_REMEMBERED = 100
_FIRST_STATUS_SECONDS = 60


class Upload:
    """One lesson's files. They are numbered on disk, and the user's names stay in memory."""

    def __init__(self, data_folder: Path) -> None:
        data_folder.mkdir(parents=True, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=data_folder))
        self._lock: int | None = _lock(self.folder)
        self._names: dict[str, str] = {}

    def add(self, name: str) -> Path:
        """The path to write the user's file `name` to. Photos are told by their content."""
        suffix = next((x for x in (*VIDEO_SUFFIXES, _ZIP) if name.lower().endswith(x)), "")
        path = self.folder / f"{len(self._names) + 1}{suffix}"
        self._names[path.name] = name
        return path

    def source(self, most_bytes: int) -> Path:
        """What the learner is to read: the photos, the one video, or the one zip file unpacked."""
        files = [self.folder / name for name in self._names]
        if not files:
            raise EbllError("Choose some photos, a video or a zip file.")
        for file in files:
            if file.suffix and len(files) > 1:
                kind = "zip file" if file.suffix == _ZIP else "video"
                raise EbllError(f"Upload the {kind} {file} by itself.")
        if files[0].suffix == _ZIP:
            folder = files[0].with_suffix("")
            self._names[folder.name] = self._names[files[0].name]
            return unpack(files[0], folder, most_bytes)
        if not files[0].suffix:
            _check_for_a_photo(files)
        return files[0] if len(files) == 1 else self.folder

    def zip_name(self) -> str:
        """What the user calls the zip file, without its ending. Empty if there is none."""
        return self._names.get(f"1{_ZIP}", "")[: -len(_ZIP)]

    def in_users_words(self, text: str) -> str:
        """`text` with the user's file names in place of this upload's paths."""
        paths = re.escape(str(self.folder)) + r"(?:/(\d+(?:\.\w+)?))?"
        return re.sub(paths, lambda found: self._names.get(found[1], "The upload"), text)

    def delete(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock)


class Uploads:
    def __init__(self, client: Client, learner: LearnerWatch, parameters: RemoteParameters) -> None:
        self._client = client
        self._learner = learner
        self._parameters = parameters
        self._recent: deque[Upload] = deque(maxlen=_REMEMBERED)
        self._being_read: dict[Upload, tuple[Ticket, float]] = {}
        self._has_cleared_up = False

    def begin(self) -> Upload:
        upload = Upload(self._data_folder())
        self._recent.append(upload)
        return upload

    def delete_once_read(self, upload: Upload, ticket: Ticket) -> None:
        self._being_read[upload] = ticket, time.monotonic()

    def in_users_words(self, text: str) -> str:
        if _PREFIX not in text:
            return text
        for upload in list(self._recent):
            text = upload.in_users_words(text)
        return text

    def sweep(self) -> None:
        """Delete what the learner has read, and once also what a killed console left behind."""
        for upload, (ticket, since) in list(self._being_read.items()):
            if not self._is_needed(ticket, since):
                del self._being_read[upload]
                upload.delete()
        if not self._has_cleared_up and self._learner.runs():
            with suppress(EbllError):
                _delete_abandoned(self._data_folder())
                self._has_cleared_up = True

    def close(self) -> None:
        for upload in {*self._recent, *self._being_read}:
            upload.delete()

    def _is_needed(self, ticket: Ticket, since: float) -> bool:
        job = self._client.status(ticket)
        if not job:
            return time.monotonic() - since < _FIRST_STATUS_SECONDS
        if job.state >= State.QUEUED or self._learner.has_gone() or self._learner.has_lost(job):
            return False
        is_being_read = job.request == ticket.request and job.state == State.COLLECTING
        return is_being_read or job.request < ticket.request

    def _data_folder(self) -> Path:
        folders = self._parameters.get("learner", "data_folders")
        if not folders:
            raise EbllError("The learner takes no photos, because its data_folders is empty.")
        return Path(folders[0]).expanduser().resolve()


def _check_for_a_photo(files: list[Path]) -> None:
    """One is enough, since the lesson names the files that it skips."""
    faults = []
    for file in files:
        try:
            with open_picture(file):
                return
        except ImageError as error:
            faults.append(f"{file}: {error}")
    raise EbllError(f"{faults[0]} Choose photos, one video or one zip file.")


def _lock(folder: Path) -> int:
    """Marks a folder as in use until the descriptor is closed, or this process dies."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _delete_abandoned(data_folder: Path) -> None:
    for folder in data_folder.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            os.close(_lock(folder))
            shutil.rmtree(folder)
