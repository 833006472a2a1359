"""The checks of `ebll doctor` that need no ROS: libraries, GPU, weights and disk."""

import os
import shutil
import sys
import warnings
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from ebll_ros.errors import EbllError
from ebll_ros.findings import Finding
from ebll_ros.limits import LOW_DISK_MB
from ebll_ros.runtimes import OfflineCoresError, import_onnxruntime
from ebll_ros.settings.model import RANDOM, ModelSettings
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.store import Store

LIBRARIES = ("numpy", "cv2", "onnxruntime", "torch", "torchvision", "timm")
_INSTALL_FIX = (
    "In the ebll_ros checkout: python3 scripts/requirements.py > /tmp/ebll.txt && "
    "pip install -r /tmp/ebll.txt"
)
_VERSION_MISMATCH_FIX = (
    "Install the torchvision that was made for this torch, and the NumPy that the library was "
    'built for. Builds for JetPack 6 need: pip install "numpy<2"'
)


def check_library(name: str) -> Finding:
    try:
        module = import_onnxruntime() if name == "onnxruntime" else import_module(name)
        if name == "torch":
            # Fails where torch was built for NumPy 1, and NumPy 2 is installed.
            module.zeros(1).numpy()
    except ModuleNotFoundError as error:
        return Finding(name, "problem", f"{error}.", _INSTALL_FIX)
    except OfflineCoresError as error:
        # Older releases of torch import it too, which would end the other checks.
        sys.modules[name] = None  # type: ignore[assignment]
        return Finding(name, "problem", error.cause, error.fix)
    except Exception as error:
        return Finding(
            name, "problem", f"It is installed, but fails: {error}", _VERSION_MISMATCH_FIX
        )
    return Finding(name, "ok", str(module.__version__))


def check_gpu(root: Path = Path("/")) -> Finding:
    """Check that torch can use the NVIDIA GPU, if there is one.

    The GPU is detected independently of torch, from dev/ and etc/ under `root`.
    """
    import torch

    jetson = (root / "etc/nv_tegra_release").exists()
    # torch reports why CUDA is unavailable only as a warning.
    with warnings.catch_warnings(record=True) as reasons:
        warnings.simplefilter("always")
        available = torch.cuda.is_available()
    fix = (
        "Install NVIDIA's torch for this JetPack: see docs/install.md."
        if jetson
        else "Install a torch for a CUDA no newer than nvidia-smi shows: see pytorch.org."
    )
    if available:
        try:
            # A convolution and its gradient need cuDNN and cuBLAS, which a sum would not load.
            layers = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.Linear(6, 2)).cuda()
            layers(torch.ones(1, 3, 8, 8, device="cuda")).sum().backward()
            torch.cuda.synchronize()
        except Exception as error:
            return Finding("gpu", "problem", f"torch cannot compute on the GPU: {error}", fix)
        return Finding("gpu", "ok", f"torch computes on the {torch.cuda.get_device_name()}.")
    if not (jetson or any(root.glob("dev/nvidia[0-9]*"))):
        return Finding("gpu", "ok", "There is no NVIDIA GPU, so the CPU does the work.")
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return Finding("gpu", "warning", "The GPU is hidden.", "Unset CUDA_VISIBLE_DEVICES.")
    build = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "built without CUDA"
    message = f"There is an NVIDIA GPU, but torch {torch.__version__}, {build}, cannot use it."
    return Finding("gpu", "problem", " ".join([message, *(str(r.message) for r in reasons)]), fix)


def check_store(store: Store) -> Finding:
    fix = "Restore the store from a copy, or import an export into a new one."
    try:
        version, problems = store.open_live()
    except EbllError as error:
        return Finding("weights", "problem", str(error), fix)
    if problems:
        return Finding("weights", "problem", " ".join(problems), fix)
    message = f"The weights are in {store.path}: version {version.number} is live and intact."
    return Finding("weights", "ok", message)


def check_first_weights(settings: ModelSettings) -> Finding:
    """Check that the pretrained weights for a new store are available without a download."""
    from huggingface_hub import constants

    from ebll_ros.model.backbones import open_backbone
    from ebll_ros.model.downloads import cached_weights

    name = settings.backbone
    try:
        open_backbone(name, settings.image_size, settings.weights or RANDOM)
    except EbllError as error:
        return Finding("weights", "problem", str(error), "Correct the backbone or weights setting.")
    weights = settings.weights or cached_weights(name)
    if weights:
        return Finding("weights", "ok", f"A new store starts from {name} with weights {weights}.")
    return Finding(
        "weights",
        "problem" if constants.HF_HUB_OFFLINE else "warning",
        f"The weights of {name} are not on this machine, and the first start must download them.",
        "Start once with a network and without HF_HUB_OFFLINE, or copy the backbone's safetensors "
        "file here and set weights to its path.",
    )


def check_segmenter(settings: TrainingSettings) -> Finding:
    """Check that training can cut objects out without a download, by having one cut out."""
    import numpy as np

    from ebll_ros.masks.segmenter import Segmenter
    from ebll_ros.masks.segmenter_files import local_folder

    name = settings.segmenter
    if not (name and settings.find_objects):
        return Finding("segmenter", "ok", "No segmenter is used.")
    if not find_spec("transformers"):
        message = "The library transformers is missing, so objects get only rough masks."
        return Finding("segmenter", "warning", message, "pip install transformers")
    try:
        import_module("transformers").Sam2Model  # noqa: B018  (Naming it imports it.)
    except Exception as error:
        message = f"transformers cannot import SAM 2, so objects get only rough masks: {error}"
        return Finding("segmenter", "problem", message, _INSTALL_FIX)
    if not local_folder(name):
        return Finding(
            "segmenter",
            "warning",
            f"The segmenter {name} is not on this machine, so the first training downloads it.",
            "Teach one lesson with a network, or set segmenter to a copy of the model's folder.",
        )
    try:
        box = np.array([[0.2, 0.2, 0.8, 0.8]], np.float32)
        Segmenter(name).prompted(np.zeros((64, 64, 3), np.uint8), box[:, :2], box)
    except Exception as error:
        message = f"The segmenter fails, so objects get only rough masks. {error}"
        return Finding("segmenter", "problem", message, "Download or copy its files again.")
    return Finding("segmenter", "ok", f"Training cuts objects out with {name}.")


def check_disk(store: Store) -> Finding:
    folder = next(path for path in (store.path, *store.path.parents) if path.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        fix = "Change its permissions, or set store to another folder."
        return Finding("disk", "problem", f"{folder} is not a folder that can be written.", fix)
    free = shutil.disk_usage(folder).free // 10**6
    message = f"{free:,} MB are free at {folder}."
    if free < LOW_DISK_MB:
        fix = f"Free at least {LOW_DISK_MB} MB, or set store to a folder on another disk."
        return Finding("disk", "problem", f"Only {message}", fix)
    return Finding("disk", "ok", message)
