import shutil

import pytest
import torch
from huggingface_hub import constants

from ebll_ros.cli import diagnostics
from ebll_ros.settings.model import ModelSettings
from ebll_ros.store.store import Store

TINY = ModelSettings(backbone="test_resnet.r160_in1k", image_size=64)


def test_missing_library_comes_with_the_install_command():
    finding = diagnostics.check_library("no_such_library")
    assert finding.status == "problem"
    assert "pip install" in finding.fix


def test_library_that_fails_to_load_is_distinguished_from_a_missing_one(tmp_path, monkeypatch):
    (tmp_path / "mismatched.py").write_text("raise RuntimeError('operator nms does not exist')")
    monkeypatch.syspath_prepend(tmp_path)
    finding = diagnostics.check_library("mismatched")
    assert finding.status == "problem"
    assert "operator nms" in finding.message
    assert "torchvision" in finding.fix


@pytest.mark.parametrize(
    ("sign", "status", "words"),
    [
        ("dev/null", "ok", ""),
        ("dev/nvidia0", "problem", "pytorch.org"),
        ("etc/nv_tegra_release", "problem", "JetPack"),
    ],
)
def test_torch_without_cuda_is_a_problem_only_beside_a_gpu(
    tmp_path, monkeypatch, sign, status, words
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    (tmp_path / sign).parent.mkdir()
    (tmp_path / sign).touch()
    finding = diagnostics.check_gpu(tmp_path)
    assert finding.status == status
    assert words in finding.fix


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_working_gpu_is_named():
    assert torch.cuda.get_device_name() in diagnostics.check_gpu().message


@pytest.mark.parametrize(("offline", "status"), [(False, "warning"), (True, "problem")])
def test_weights_that_must_be_downloaded(tmp_path, monkeypatch, offline, status):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
    finding = diagnostics.check_first_weights(TINY)
    assert finding.status == status
    assert "safetensors" in finding.fix


def test_weights_in_the_cache_are_found(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / f"models--timm--{TINY.backbone}"
    for name, text in [("refs/main", "abc"), ("snapshots/abc/model.safetensors", "")]:
        (repository / name).parent.mkdir(parents=True)
        (repository / name).write_text(text)
    finding = diagnostics.check_first_weights(TINY)
    assert finding.status == "ok"
    assert str(repository) in finding.message


def test_weights_file_that_is_missing_is_named(tmp_path):
    path = str(tmp_path / "gone.safetensors")
    finding = diagnostics.check_first_weights(TINY.model_copy(update={"weights": path}))
    assert finding.status == "problem"
    assert path in finding.message


def test_store_with_no_intact_version(tmp_path):
    (tmp_path / "store.json").touch()
    finding = diagnostics.check_store(Store(tmp_path))
    assert finding.status == "problem"
    assert "No version" in finding.message


@pytest.mark.parametrize(("free", "status"), [(0, "problem"), (10**10, "ok")])
def test_free_space_of_a_store_yet_to_be_made(tmp_path, monkeypatch, free, status):
    real = shutil.disk_usage
    monkeypatch.setattr(shutil, "disk_usage", lambda path: real(path)._replace(free=free))
    assert diagnostics.check_disk(Store(tmp_path / "new" / "store")).status == status
    assert not any(tmp_path.iterdir())


def test_store_below_a_file(tmp_path):
    (tmp_path / "file").touch()
    assert diagnostics.check_disk(Store(tmp_path / "file" / "store")).status == "problem"
