"""Start the classifier, the learner and the manager from one parameter file."""

import os

from ament_index_python import get_package_share_path
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

ARGUMENTS = {
    "image": ("image", "The camera's topic, raw or compressed."),
    "detections": ("", "A detector's vision_msgs/Detection2DArray topic. Empty: no detector."),
    "depth": ("", "A depth topic, best aligned to the image. Empty: no positions."),
    "camera_info": ("camera_info", "The camera's sensor_msgs/CameraInfo topic, for positions."),
    "store": ("", "The model store's folder. Empty: as in the parameter file."),
    "namespace": ("", "Namespace of the nodes and their topics."),
    "params_file": (
        str(get_package_share_path("ebll_ros") / "config" / "ebll.yaml"),
        "The parameter file of all nodes.",
    ),
    "console_host": ("", "The console's address. Empty: loopback, or as in the parameter file."),
    "console_port": ("", "The console's port. Empty: 8642, or as in the parameter file."),
    "log_level": ("info", "debug, info, warn, error or fatal."),
}
# workstation.launch.py and robot.launch.py include this file, and set `ebll_role`.
NODES = {
    "alone": ("classifier", "learner", "manager"),
    "workstation": ("manager", "learner"),
    "robot": ("classifier", "replica"),
}
SWITCHES = {
    "use_sim_time": "Use the time on /clock.",
    "use_respawn": "Restart a node that dies. If false, all stop when the classifier exits.",
    "follow_labels": "Learn from frames that the label topic marks TEACH, without a service call.",
    "console": "Also serve the browser console.",
    "namespaced_tf": "Use tf and tf_static in the namespace, as Nav2's namespaced robots do.",
}
# A node refuses a parameter that only another one takes.
OWNERS = {
    "follow_labels": "learner",
    "serve_fleet": "manager",
    "fleet": "replica",
    "store_id": "replica",
}


def nodes(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    on = {name for name in SWITCHES if given[name].lower() == "true"}
    # Only launch arguments that were set override the parameter file.
    values: dict[str, object] = dict.fromkeys(on & {"use_sim_time", "follow_labels"}, True)
    remappings = [("image", given["image"])]
    role = given.get("ebll_role", "alone")
    for name in ("store", "fleet", "store_id") if role == "robot" else ("store",):
        if given[name]:
            values[name] = ParameterValue(given[name], value_type=str)
    if role == "workstation":
        values["serve_fleet"] = True
    if given["detections"]:
        values["use_detections"] = True
        remappings.append(("detections", given["detections"]))
    if given["depth"]:
        values["use_depth"] = True
        remappings += [(name, given[name]) for name in ("depth", "camera_info")]
    if "namespaced_tf" in on:
        remappings += [("/tf", "tf"), ("/tf_static", "tf_static")]
    by_node = {
        node: {name: value for name, value in values.items() if OWNERS.get(name, node) == node}
        for node in NODES[role]
    }
    if "console" in on:
        by_node["console"] = {
            name: given[f"console_{name}"] for name in ("host", "port") if given[f"console_{name}"]
        }
    respawn = "use_respawn" in on
    return [
        Node(
            package="ebll_ros",
            executable=name,
            name=name,
            namespace=given["namespace"],
            parameters=[given["params_file"], *([own] if own else [])],
            remappings=remappings,
            ros_arguments=["--log-level", given["log_level"]],
            output="screen",
            # On SIGTERM, launch exits without stopping its nodes, so they watch for that.
            additional_env={"EBLL_LAUNCH_PID": str(os.getpid())},
            respawn=respawn,
            respawn_delay=2.0,
            on_exit=Shutdown() if name == NODES[role][0] and not respawn else None,
        )
        for name, own in by_node.items()
    ]


def generate_launch_description() -> LaunchDescription:
    texts = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    switches = [
        DeclareLaunchArgument(
            name,
            default_value="false",
            description=text,
            choices=["true", "false", "True", "False"],
        )
        for name, text in SWITCHES.items()
    ]
    return LaunchDescription([*texts, *switches, OpaqueFunction(function=nodes)])
