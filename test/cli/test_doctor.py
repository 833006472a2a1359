import json
import sys

import pytest
from typer.testing import CliRunner

from ebll_ros.cli.app import app


@pytest.fixture
def doctor(tmp_path, monkeypatch):
    """The command, on a Python with no ROS."""
    monkeypatch.delitem(sys.modules, "ebll_ros.nodes.client.probe", raising=False)
    monkeypatch.setitem(sys.modules, "rclpy", None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    settings = ["--set", "backbone=test_resnet", "--set", "weights=random"]
    arguments = ["doctor", "--store", str(tmp_path / "store"), *settings]
    return lambda *more: CliRunner().invoke(app, [*arguments, *more])


def test_no_ros_is_only_a_warning(doctor):
    result = doctor("--json")
    report = json.loads(result.stdout)
    findings = {finding["check"]: finding for finding in report["findings"]}
    assert (result.exit_code, report["ok"]) == (0, True)
    assert {"torch", "gpu", "weights", "disk"} < findings.keys()
    assert findings["ros"]["status"] == "warning"


def test_no_ros_is_a_problem_when_a_topic_is_asked_for(doctor):
    result = doctor("--topic", "/camera/image_raw")
    assert result.exit_code == 1
    assert "Fix: For the nodes: source /opt/ros" in result.stdout


def test_missing_torch_leaves_the_other_checks(doctor, monkeypatch):
    for name in ("torch", "timm"):
        monkeypatch.setitem(sys.modules, name, None)
    result = doctor("--json")
    statuses = {each["check"]: each["status"] for each in json.loads(result.stdout)["findings"]}
    assert result.exit_code == 1
    assert (statuses["torch"], statuses["disk"]) == ("problem", "ok")
