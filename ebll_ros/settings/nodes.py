"""Settings that only nodes have, and which groups each node takes."""

from typing import Literal

from pydantic import Field, field_validator

from ebll_ros.limits import MIN_REGION_SIDE
from ebll_ros.settings.base import Settings
from ebll_ros.settings.gate import GateSettings
from ebll_ros.settings.lessons import LessonSettings, RegistrySettings
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.pixels import PixelSettings
from ebll_ros.settings.serving import AnswerSettings, DecisionSettings, EngineSettings
from ebll_ros.settings.training import TrainingSettings


class StoreSettings(Settings):
    store: str = Field(
        "~/.ros/ebll_store",
        min_length=1,
        description="The folder that holds the model's versions: everything the robot has learned.",
    )


class CameraSettings(Settings):
    cameras: list[str] = Field(
        [],
        description="Namespaces of several cameras, each with its own image and result topics. "
        "Empty: one camera, on the `image` topic.",
    )
    reliability: Literal["auto", "reliable", "best_effort"] = Field(
        "auto",
        description="The QoS reliability of image subscriptions. auto matches the publisher's.",
    )
    use_detections: bool = Field(
        False,
        description="Crop images to the boxes on the `detections` topic, matched by header stamp.",
    )
    detection_tolerance: float = Field(
        0.005,
        ge=0,
        le=10,
        description="Seconds by which the stamps of an image and its detections may differ. Keep "
        "it below half the time between frames.",
    )
    detector_size: list[int] = Field(
        [],
        description="[width, height] of the detector's input, if its boxes are in those pixels. "
        "Empty: they are in the camera's pixels.",
    )
    detector_fit: Literal["stretch", "letterbox", "pad", "crop"] = Field(
        "stretch",
        description="How the image was fitted to detector_size. letterbox: with equal bars on two "
        "sides. pad: with a bar below or on the right. crop: cut to its centre.",
    )
    use_depth: bool = Field(
        False,
        description="Use the `depth` topic and `camera_info`: for objects' "
        "positions, and to help cut objects out of lessons.",
    )
    depth_tolerance: float = Field(
        0.02,
        ge=0,
        le=10,
        description="Seconds by which the stamps of a colour image and its depth image may differ.",
    )
    depth_scale: float = Field(
        0.001,
        ge=1e-6,
        le=1,
        description="Metres in one unit of a 16-bit depth image. 0.0001: tenths of a millimetre.",
    )
    depth_is_aligned: bool = Field(
        False,
        description="Take the depth image to be aligned to `image`, even if its frame_id differs.",
    )

    @field_validator("detector_size")
    @classmethod
    def _is_a_size(cls, size: list[int]) -> list[int]:
        if size and (len(size) != 2 or min(size) < 1):
            raise ValueError("expected [width, height], both at least 1")
        return size


class RegionSettings(Settings):
    region: list[int] = Field(
        [], description="Crop images to [x, y, width, height], in pixels. Empty: the whole frame."
    )

    @field_validator("region")
    @classmethod
    def _is_a_box(cls, region: list[int]) -> list[int]:
        if region and (len(region) != 4 or min(region) < 0):
            raise ValueError("expected [x, y, width, height], none of them negative")
        if region and 0 < min(region[2:]) < MIN_REGION_SIDE:
            raise ValueError(f"a region needs at least {MIN_REGION_SIDE} pixels on each side")
        return region


class StreamSettings(Settings):
    smoothing: float = Field(
        0.0, ge=0, le=60, description="Average the results over this many seconds. 0: no smoothing."
    )
    search_cpu_share: float = Field(
        0.5,
        gt=0,
        le=1,
        description="The share of the time that searching for new objects may take, for all "
        "cameras together. More finds them sooner. On a GPU, every frame is searched whole.",
    )
    recent_frames: int = Field(
        60,
        ge=0,
        le=1000,
        description="How many recent frames of each camera are kept for the `correct` service.",
    )


class FolderSettings(Settings):
    data_folders: list[str] = Field(
        ["~/ebll_data"],
        description="Paths in service requests must lie inside one of these folders. "
        "Relative paths are resolved against the first.",
    )


class FollowSettings(Settings):
    follow_labels: bool = Field(
        False,
        description="Learn from frames that the `label` topic marks TEACH, without waiting "
        "for a `learn_task` request.",
    )


class FleetSettings(Settings):
    serve_fleet: bool = Field(
        False, description="Release versions to robots' replicas. The workstation's launch sets it."
    )


class ReplicaSettings(Settings):
    fleet: str = Field("/", description="The namespace of the workstation's nodes.")
    store_id: str = Field(
        "",
        pattern=r"^([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})?$",
        description="The UUID of the only store to follow, as `ebll fleet` shows it. Empty: the "
        "first that the robot meets.",
    )


Groups = tuple[type[Settings], ...]

_SHARED: Groups = (StoreSettings, CameraSettings, RegionSettings)
NODE_SETTINGS: dict[str, Groups] = {
    "classifier": (*_SHARED, EngineSettings, AnswerSettings, StreamSettings),
    "learner": (*_SHARED, FolderSettings, FollowSettings, LessonSettings, TrainingSettings),
    "manager": (
        *_SHARED,
        FolderSettings,
        DecisionSettings,
        ModelSettings,
        PixelSettings,
        GateSettings,
        RegistrySettings,
        FleetSettings,
    ),
}
"""The nodes of one machine."""
EVERY_NODE: dict[str, Groups] = NODE_SETTINGS | {"replica": (*_SHARED, ReplicaSettings)}
CHANGEABLE: Groups = (
    RegionSettings,
    AnswerSettings,
    DecisionSettings,
    StreamSettings,
    LessonSettings,
    TrainingSettings,
)
"""The groups that `ros2 param set` can change while a node runs."""
