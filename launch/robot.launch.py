"""Start one robot of a fleet: its classifier, and the node that keeps its replica of the store."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration

ARGUMENTS = {
    "namespace": (None, "The robot's name in the fleet, and the namespace of its nodes."),
    "store": (
        ["~/.ros/ebll_replicas/", LaunchConfiguration("namespace")],
        "The folder of the robot's replica.",
    ),
    "namespaced_tf": ("true", "Use tf and tf_static in the robot's namespace, and not in /."),
    "fleet": ("", "The workstation's namespace. Empty: /, or as in the parameter file."),
    "store_id": ("", "The UUID of the only store to follow. Empty: the first that it meets."),
}


def generate_launch_description() -> LaunchDescription:
    nodes = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(Path(__file__).with_name("ebll.launch.py"))),
        launch_arguments=[("ebll_role", "robot")],
    )
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription([*arguments, nodes])
