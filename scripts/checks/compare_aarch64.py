"""Compare a store's answers here and on aarch64. Arguments: the emulated Python, its sysroot."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ebll_ros.images.drawn import object_name
from ebll_ros.images.drawn_rooms import Room

HERE = sys.executable
EMULATED = sys.argv[1]
TAUGHT = (0, 1, 2)
STRANGER = 3
FP32 = ("--set=engine=onnxruntime", "--set=precision=fp32")
INT8 = ("--set=engine=onnxruntime", "--set=precision=int8")
CORES = 8
CORE = """processor\t: {}
Features\t: fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd42
CPU revision\t: 1

"""


def describe_cores(root: Path, offline: tuple[int, ...] = ()) -> None:
    """Write the /proc and /sys of an Orin, or the libraries would read those of this machine."""
    online = [core for core in range(CORES) if core not in offline]
    shutil.rmtree(root / "sys", ignore_errors=True)
    facts = {"possible": range(CORES), "present": range(CORES), "kernel_max": [255]}
    facts |= {"online": online, "offline": offline}
    for core in online:
        facts[f"cpu{core}/topology/core_siblings_list"] = online
        facts[f"cpu{core}/topology/physical_package_id"] = [0]
        facts[f"cpu{core}/topology/core_id"] = [core]
        facts[f"cpu{core}/topology/cluster_cpus_list"] = [x for x in online if x // 4 == core // 4]
    files = {f"sys/devices/system/cpu/{k}": ",".join(map(str, v)) for k, v in facts.items()}
    files["proc/cpuinfo"] = "".join(map(CORE.format, online))
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def write_photos(folder: Path, things: tuple[int, ...], count: int, seed: int) -> Path:
    random = np.random.default_rng(seed)
    room = Room(0)
    for thing in things:
        (folder / object_name(thing)).mkdir(parents=True)
        for index in range(count):
            picture = Image.fromarray(room.holding(thing, random).pixels)
            picture.save(folder / object_name(thing) / f"{index}.jpg")
    return folder


def ebll(python: str, *arguments: object, status: int = 0) -> subprocess.CompletedProcess[str]:
    command = [python, "-m", "ebll_ros.cli.main", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(f"{' '.join(command)} ended with status {done.returncode}:\n{done.stderr}")
    return done


def answers(python: str, *arguments: object) -> list[dict[str, Any]]:
    return [json.loads(line) for line in ebll(python, *arguments, "--json").stdout.splitlines()]


def report(passed: bool, text: str) -> bool:
    print(f"{'ok' if passed else 'FAILED':8}{text}", flush=True)
    return passed


def same_names(here: list[Any], there: list[Any]) -> bool:
    pairs = list(zip(here, there, strict=True))
    same = sum(a["known"] == b["known"] and a["label"] == b["label"] for a, b in pairs)
    known = sum(each["known"] for each in here)
    gap = max(abs(a["familiarity"] - b["familiarity"]) for a, b in pairs)
    return report(
        same == len(pairs) > known > 0 and gap <= 0.01,
        f"{same} of {len(pairs)} answers are the same, of which {known} are known. "
        f"Familiarity differs by at most {gap:.4f}.",
    )


def same_boxes(here: list[Any], there: list[Any]) -> bool:
    ours, theirs = (
        [(line["source"], x["label"], x["box"]) for line in lines for x in line["objects"]]
        for lines in (here, there)
    )
    if not ours or [x[:2] for x in ours] != [x[:2] for x in theirs]:
        return report(False, f"The objects found here are {ours}, and on aarch64 {theirs}.")
    gap = np.abs(np.subtract([x[2] for x in ours], [x[2] for x in theirs])).max()
    return report(gap <= 1, f"{len(ours)} boxes are the same, to within {gap} pixels.")


def same_rounding(store: Path, copy: Path) -> bool:
    """Each machine quantises for itself, and uses its own int8 kernels."""
    here, there = (
        answers(python, "bench", "engines", "--store", folder, *INT8)[0]["engines"][0]
        for python, folder in ((HERE, store), (EMULATED, copy))
    )
    errors = here["feature_error"], there["feature_error"]
    if None in errors:
        return report(False, f"int8 did not run. {here['fault']} {there['fault']}")
    text = "In int8, features are {:.1%} from those of fp32 here, and {:.1%} on aarch64."
    return report(errors[1] <= errors[0] + 0.01, text.format(*errors))


def names_offline_cores(root: Path, store: Path, photos: Path) -> bool:
    describe_cores(root, offline=(2, 3))
    refusal = ebll(EMULATED, "classify", store, photos, status=1).stderr
    doctor = ebll(EMULATED, "doctor", "--store", store, status=1).stdout
    passed = all("cores 2,3 are offline" in text for text in (refusal, doctor))
    return report(passed, f"With cores offline, there is no abort. {refusal.strip()}")


def main(folder: Path) -> bool:
    root = folder / "root"
    store = folder / "store"
    root.mkdir()
    for name in ("lib", "lib64"):
        (root / name).symlink_to(Path(sys.argv[2], name))
    os.environ["QEMU_LD_PREFIX"] = str(root)
    describe_cores(root)
    lesson = write_photos(folder / "lesson", TAUGHT, 20, seed=0)
    photos = write_photos(folder / "photos", (*TAUGHT, STRANGER), 4, seed=1)
    ebll(HERE, "teach", store, lesson, "--task=shapes", "--set=views=2", "--set=epochs=2")
    # Without the cached readouts, so that aarch64 solves them for itself.
    copy = shutil.copytree(store, folder / "copy", ignore=shutil.ignore_patterns("readouts"))
    names, boxes = (answers(HERE, verb, store, photos, *FP32) for verb in ("classify", "detect"))
    return all(
        [
            same_names(names, answers(EMULATED, "classify", copy, photos, *FP32)),
            same_boxes(boxes, answers(EMULATED, "detect", copy, photos, *FP32)),
            same_rounding(store, copy),
            names_offline_cores(root, copy, photos),
        ]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="ebll-aarch64-") as scratch:
        sys.exit(not main(Path(scratch)))
