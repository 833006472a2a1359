"""The wheels of av and pillow_heif bundle x265, under the GPL. Only their own files load them."""

import subprocess
import sys

import cv2
import pillow_heif
from PIL import Image
from typer.testing import CliRunner

from ebll_ros.cli.app import app

PROGRAM = """
import sys
from importlib import import_module
from pathlib import Path

import ebll_ros.cli.app
import ebll_ros.client
from ebll_ros.sources.frames import open_source

for node in ("classifier", "learner", "manager", "replica", "console"):
    import_module(f"ebll_ros.nodes.{node}")
for path in sys.argv[1:]:
    frames = list(open_source(Path(path), label="any"))
    has_x265 = "libx265" in Path("/proc/self/maps").read_text()
    print(len(frames), has_x265, *sorted({"av", "pillow_heif"} & sys.modules.keys()))
"""


def test_only_a_heic_file_or_a_video_loads_its_library(photos, scene, tmp_path):
    folder = photos("mug/a.jpg")
    Image.fromarray(scene()).save(folder / "mug" / "b.png")
    (folder / "mug" / "notes.txt").write_text("Not a picture.")
    assert CliRunner().invoke(app, ["bag", str(folder), str(tmp_path / "bag")]).exit_code == 0

    # Phones misname HEIC files, and the console saves uploads with no suffix.
    phone = tmp_path / "phone"
    phone.mkdir()
    for name in ("a.heic", "b.jpg", "c"):
        pillow_heif.from_pillow(Image.fromarray(scene(96, 64))).save(phone / name)

    clip = tmp_path / "clip.mp4"
    writer = cv2.VideoWriter(str(clip), cv2.VideoWriter_fourcc(*"mp4v"), 10, (64, 48))
    writer.write(scene(64, 48))
    writer.release()

    command = [sys.executable, "-c", PROGRAM, folder, tmp_path / "bag", phone, clip]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert lines == ["2 False", "2 False", "3 True pillow_heif", "1 True av pillow_heif"]
