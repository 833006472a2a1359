import subprocess
import sys

import pytest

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
