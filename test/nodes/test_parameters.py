from pathlib import Path

import pytest
import rclpy
import yaml
from rclpy.node import Node

from ebll_ros.errors import EbllError
from ebll_ros.nodes.common.parameter_files import check_placement
from ebll_ros.nodes.common.parameters import Parameters
from ebll_ros.settings.nodes import NODE_SETTINGS, RegionSettings
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.simulation.stack import stay_on_loopback

SHIPPED = Path(__file__).parents[2] / "config" / "ebll.yaml"


@pytest.fixture
def load(tmp_path):
    """A node's parameters, from the bytes of a file that ROS itself reads."""
    stay_on_loopback()
    context, nodes = rclpy.Context(), []
    context.init(args=[], domain_id=49)

    def load(content, name="classifier"):
        file = tmp_path / "parameters.yaml"
        file.write_bytes(content)
        arguments = ["--ros-args", "--params-file", str(file)]
        nodes.append(Node(name, namespace="deep/down", context=context, cli_args=arguments))
        return Parameters(nodes[-1], NODE_SETTINGS[name]), nodes[-1]

    yield load
    for node in nodes:
        node.destroy_node()
    context.shutdown()


def given(line):
    return f"/**:\n  ros__parameters:\n    {line}\n".encode()


@pytest.mark.parametrize("name", NODE_SETTINGS)
def test_the_shipped_file_holds_the_defaults(load, name):
    parameters, node = load(SHIPPED.read_bytes(), name)
    assert set(yaml.safe_load(SHIPPED.read_text())[f"/**/{name}"]["ros__parameters"]) < set(
        parameters.given
    )
    for group in NODE_SETTINGS[name]:
        assert parameters.of(group).model_dump() == group().model_dump()
        assert all(node.describe_parameter(field).description for field in group.model_fields)


def test_a_file_from_a_windows_editor_reads_the_same(load):
    clean = SHIPPED.read_bytes()
    assert load(b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n"))[0].given == load(clean)[0].given


def test_a_whole_number_or_an_empty_list_is_accepted(load):
    assert load(given("strictness: 1"))[0].of(AnswerSettings).strictness == 1.0
    assert load(given("region: []"))[0].of(RegionSettings).region == []
    assert load(given("region: [1, 2, 8, 9]"))[0].of(RegionSettings).region == [1, 2, 8, 9]


def test_ranges_are_declared(load):
    bounds = load(given("top_k: 3"))[1].describe_parameter("top_k").integer_range[0]
    assert (bounds.from_value, bounds.to_value) == (1, 100)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("region: [5, 5, 1, 1]", "at least 8 pixels"),
        ("strictnes: 0.4", "Unknown parameter 'strictnes'. Did you mean 'strictness'"),
        ("strictness: 7", "strictness.*less than or equal to 1"),
        ("engine: onnx", "engine.*onnxruntime"),
        ("task: 007", "task.*quotes"),
        ("task: no", "task.*quotes"),
        ("region: [1, 2]", "x, y, width, height"),
    ],
)
def test_a_wrong_parameter_is_named(load, line, cause):
    with pytest.raises(EbllError, match=cause):
        load(given(line))


def placed(tmp_path, node, line):
    file = tmp_path / "parameters.yaml"
    text = f"{node}:\n  ros__parameters:\n    {line}\n"
    file.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    check_placement(["--ros-args", "--params-file", str(file)], "classifier", "eye", "/deep/down")


@pytest.mark.parametrize(
    ("node", "line", "cause"),
    [
        ("/**/learner", "promotion: manual", "promotion belongs to the manager"),
        ("/deep/*/manager", "holdout_frames: 0", r"Move it under /\*\*/learner"),
        ("/**/eye", "method: lwf", "method belongs to the learner"),
        ("/**/manger", "promotion: manual", r"Write /\*\*/manager"),
        ("manager", "promotion: manual", "no node in the namespace /deep/down"),
    ],
)
def test_a_parameter_that_ros_would_ignore_stops_every_node(tmp_path, node, line, cause):
    with pytest.raises(EbllError, match=cause):
        placed(tmp_path, node, line)


def test_shared_files_and_other_packages_nodes_are_left_alone(tmp_path):
    placed(tmp_path, "/**", "promotion: manual")
    placed(tmp_path, "/other/learner", "promotion: manual")
    placed(tmp_path, "/**/planner", "threads: 2")
    check_placement(["--params-file", str(SHIPPED)], "manager", "manager", "/")
    with pytest.raises(EbllError, match="-p promotion:=manual is given to the learner"):
        check_placement(["-p", "promotion:=manual"], "learner", "learner", "/")
