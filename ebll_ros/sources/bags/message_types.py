"""Message definitions for bags, so that neither ROS nor a bag has to supply them."""

from functools import cache

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
LABEL = "ebll_ros/msg/Label"
LEVEL = "ebll_ros/msg/Level"

# A pip install has no msg/ folder. A test checks that these copies match the files in it.
DEFINITIONS = {
    LEVEL: """
        uint8 GIVEN=0
        uint8 ESTIMATED=1
        uint8 SIMULATED=2
        string factor
        string level
        uint8 source
    """,
    LABEL: """
        uint8 TEACH=0
        uint8 TEST=1
        uint8 IGNORE=2
        uint8 END_OF_TASK=3
        std_msgs/Header header
        string task
        string label
        bool background
        Level[] condition
        sensor_msgs/RegionOfInterest region
        uint8 role
    """,
}


@cache
def typestore(ros1: bool) -> Typestore:
    """Return the standard message types, which are the same in every ROS release, plus ours."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for name, definition in DEFINITIONS.items():
        store.register(get_types_from_msg(definition, name))
    return store
