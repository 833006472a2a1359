import os
import subprocess
import sys

import pytest

from ebll_ros.errors import EbllError
from ebll_ros.simulation import stack

CAMERA = """
import os, sys, psutil
from pathlib import Path
from ebll_ros.simulation.stack import Stack

with Stack(Path("unused"), names=[], large_buffers=sys.argv[1] == "True"):
    assert not any("PROFILES_FILE" in name for name in os.environ)
    shared = (each for each in psutil.Process().memory_maps() if "/dev/shm/fast" in each.path)
    print(max(each.size for each in shared))
"""


@pytest.mark.parametrize("large", [False, True])
def test_the_shipped_profile_gives_a_camera_room_for_a_1080p_frame(large):
    # Fast DDS reads its profiles once in a process.
    room = subprocess.check_output([sys.executable, "-c", CAMERA, str(large)])
    assert (int(room) > 1920 * 1080 * 3) == large


def test_the_demo_leaves_zenoh_before_ros_is_loaded(tmp_path):
    # The folder is refused after the demo's imports, and before any node starts.
    command = [sys.executable, "-m", "ebll_ros.cli.main", "demo", f"--data={tmp_path / 'none'}"]
    zenoh = os.environ | {"RMW_IMPLEMENTATION": "rmw_zenoh_cpp"}
    done = subprocess.run(command, env=zenoh, capture_output=True, text=True)
    assert done.returncode == 1
    assert str(tmp_path / "none") in done.stderr


def test_a_stack_refuses_zenoh_once_it_is_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(stack, "get_rmw_implementation_identifier", lambda: "rmw_zenoh_cpp")
    with pytest.raises(EbllError, match="RMW_IMPLEMENTATION=rmw_fastrtps_cpp"):
        stack.Stack(tmp_path).__enter__()
