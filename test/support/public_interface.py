"""The interface as it is now, one fact to a line, in the form of test/promises/interface.txt.

Run as a script, it prints the facts that are not promised. Copy those that the manual shows.
"""

import inspect
import re
from pathlib import Path

import typer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ebll_ros import client
from ebll_ros.cli.app import app
from ebll_ros.settings.console import ConsoleSettings
from ebll_ros.settings.nodes import EVERY_NODE

ROOT = Path(__file__).parents[2]


def message_hashes():
    """Services and actions count part by part."""
    types, names = get_typestore(Stores.ROS2_JAZZY), {}
    for path in sorted(p for kind in ("msg", "srv", "action") for p in (ROOT / kind).iterdir()):
        for index, text in enumerate(re.split(r"(?m)^---$", path.read_text())):
            name = f"ebll_ros/msg/{path.stem}{'' if path.suffix == '.msg' else index}"
            types.register(get_types_from_msg(text, name))
            names[name] = f"{path.name} {index}"
            for constant in re.findall(r"(?m)^\w+ (\w+=\w+)", text):
                yield f"constant {path.name} {constant}"
    for name, title in names.items():
        yield f"type {title} {types.hash_rihs01(name)}"


def parameters():
    for node, groups in (EVERY_NODE | {"console": (ConsoleSettings,)}).items():
        for group in groups:
            for name, schema in group.model_json_schema()["properties"].items():
                for value in schema.get("enum", [""]):
                    yield f"parameter {node} {name} {schema['type']} {value}".strip()


def commands(command=None, path="ebll"):
    command = command or typer.main.get_command(app)
    yield f"command {path}"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        place = [f"argument {arguments.index(each)}"] if each in arguments else each.opts
        yield from (f"command {path} {flag}" for flag in (*place, *each.secondary_opts))
    if isinstance(command, typer.core.TyperGroup):
        for name in command.list_commands(None):
            yield from commands(command.get_command(None, name), f"{path} {name}")


def launch_arguments():
    for path in sorted((ROOT / "launch").glob("*.launch.py")):
        for name in re.findall(r'(?m)^    "(\w+)": ', path.read_text()):
            yield f"launch {path.name} {name}"


def python_api():
    for name in client.__all__:
        yield f"python {name}"
        for field in getattr(getattr(client, name), "_fields", ()):
            yield f"python {name}.{field}"
    for name, method in inspect.getmembers(client.Client, inspect.isfunction):
        if name.startswith("_") and not name.endswith("__"):
            continue
        yield f"python Client.{name}"
        _self, *arguments = inspect.signature(method).parameters.values()
        for index, each in enumerate(arguments):
            yield f"python Client.{name} {each.name}"
            if each.kind != each.KEYWORD_ONLY:
                yield f"python Client.{name} argument {index}"


def graph(node, namespace):
    """Of the nodes discovered so far. What ROS gives every node is left out."""
    # A node's name may arrive after its topics, and rclpy raises for a name it does not know.
    known = node.get_node_names_and_namespaces()
    for name in (name for name in EVERY_NODE if (name, namespace) in known):
        found = {
            "publishes": node.get_publisher_names_and_types_by_node(name, namespace),
            "reads": node.get_subscriber_names_and_types_by_node(name, namespace),
            "serves": node.get_service_names_and_types_by_node(name, namespace),
        }
        for verb, pairs in found.items():
            for topic, (kind, *_) in pairs:
                if not kind.startswith(("rcl_interfaces", "type_description")):
                    yield f"graph {name} {verb} {topic.removeprefix(f'{namespace}/')} {kind}"


def facts():
    return {*message_hashes(), *parameters(), *commands(), *launch_arguments(), *python_api()}


def promised():
    return set((ROOT / "test" / "promises" / "interface.txt").read_text().splitlines())


if __name__ == "__main__":
    print(*sorted(facts() - promised()), sep="\n")
