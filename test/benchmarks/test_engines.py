import json

import pytest
from lessons import TINY
from typer.testing import CliRunner

from ebll_ros.cli.app import app


def bench(*arguments):
    arguments = ["bench", "engines", "--set=engine=onnxruntime", "--json", *arguments]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    return {each["engine"]: each for each in json.loads(result.stdout)["engines"]}


def test_a_store_with_no_frames_is_timed_in_all_but_int8(untaught):
    results = bench(f"--store={untaught.store.path}")
    assert results["onnxruntime fp32"]["milliseconds"] > 0
    assert results["onnxruntime int8"]["milliseconds"] is None
    assert "too few frames" in results["onnxruntime int8"]["fault"]


@pytest.mark.slow
def test_without_a_store_it_draws_its_own_frames():
    results = bench(*(f"--set={name}={value}" for name, value in TINY.items()))
    assert results["onnxruntime fp32"]["feature_error"] == 0
    assert 0 < results["onnxruntime int8"]["feature_error"] < 0.06
