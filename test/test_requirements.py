import runpy
from pathlib import Path

import pytest

recipe = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "requirements.py"))["recipe"]


def for_python_with(**installed):
    return recipe([], installed.__contains__, installed.__getitem__)


@pytest.mark.parametrize(
    ("installed", "asked"),
    [("1.21.5", "numpy>=1.21.6,<2"), ("1.26.4", "numpy==1.26.4"), ("2.3.0", "numpy==2.3.0")],
)
def test_numpy_is_kept_unless_it_is_too_old_for_onnxruntime(installed, asked):
    assert [x for x in for_python_with(numpy=installed) if x.startswith("numpy")] == [asked]


def test_a_robots_own_builds_are_kept_however_old():
    lines = for_python_with(torch="2.1.0a0+41361538.nv23.6", cv2="", onnxruntime="")
    assert "torch==2.1.0a0+41361538.nv23.6" in lines
    assert not [x for x in lines if x.startswith(("opencv", "onnxruntime"))]


def test_transformers_must_suit_a_robots_own_torch():
    assert "transformers[torch]>=" in " ".join(for_python_with(torch="2.2.0"))


def test_packaging_is_new_enough_for_the_setuptools_that_torch_brings():
    assert "packaging>=24.2" in for_python_with()
