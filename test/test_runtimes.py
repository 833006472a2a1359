"""onnxruntime on an ARM machine with cores offline. `make check-aarch64` has the real abort."""

import platform
import sys

import pytest

from ebll_ros import runtimes
from ebll_ros.cli.diagnostics import check_library
from ebll_ros.errors import EbllError

WORKS = "__version__ = '1.27'\ndef disable_telemetry_events(): pass"
DIES = "import os, signal; os.kill(os.getpid(), signal.SIGKILL)"


@pytest.fixture
def onnxruntime(tmp_path, monkeypatch):
    """The file that is imported under that name."""
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(runtimes, "offline_cores", lambda: "2-3")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    del sys.modules["onnxruntime"]
    return tmp_path / "onnxruntime.py"


def test_an_abort_becomes_an_error_with_the_way_out(onnxruntime):
    onnxruntime.write_text(DIES)
    with pytest.raises(EbllError, match=r"cores 2-3 are offline.*nvpmodel"):
        runtimes.import_onnxruntime()
    finding = check_library("onnxruntime")
    assert finding.status == "problem"
    assert "nvpmodel" in finding.fix


def test_a_release_that_copes_is_used(onnxruntime):
    onnxruntime.write_text(WORKS)
    assert runtimes.import_onnxruntime().__version__ == "1.27"
