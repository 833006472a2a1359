"""Start the nodes on simulated time, learning from the label topic, and play a bag to them."""

import os
from pathlib import Path

from ament_index_python import get_package_prefix
from launch import LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    OpaqueFunction,
    Shutdown,
)
from launch.launch_description_sources import PythonLaunchDescriptionSource

ARGUMENTS = {
    "bag": ("", "A ROS 1, sqlite3 or MCAP bag. Empty: wait for `ros2 bag play --clock`."),
    "topic": ("", "The bag's image topic, if it has several."),
    "rate": ("0", "Frames per second. 0: as recorded."),
    "lossless": ("false", "Wait for each frame's result, so that accuracy is repeatable."),
    "store": ("~/.ros/ebll_replay_store", "The store that the bag teaches. Not the robot's own."),
}


def player(context: LaunchContext) -> list[ExecuteProcess]:
    given = context.launch_configurations
    if not given["bag"]:
        return []
    command = [
        str(Path(get_package_prefix("ebll_ros"), "lib", "ebll_ros", "ebll")),
        "play",
        "--clock",
        "--lossless" if given["lossless"].lower() == "true" else "--paced",
        *(f"--{name}={given[name]}" for name in ("topic", "rate", "namespace")),
        "--",
        str(Path(given["bag"]).expanduser()),
    ]
    options = {"output": "screen", "additional_env": {"EBLL_LAUNCH_PID": str(os.getpid())}}
    return [ExecuteProcess(cmd=command, name="player", on_exit=Shutdown(), **options)]


def generate_launch_description() -> LaunchDescription:
    nodes = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(Path(__file__).with_name("ebll.launch.py"))),
        launch_arguments=[("use_sim_time", "true"), ("follow_labels", "true")],
    )
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription([*arguments, nodes, OpaqueFunction(function=player)])
