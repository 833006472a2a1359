"""How lessons are collected, and how the versions that they make are kept."""

from typing import Literal

from pydantic import Field

from ebll_ros.limits import MAX_FRAMES_PER_TASK
from ebll_ros.settings.base import Settings

LONGEST_LINK_TIMEOUT = 120


class LessonSettings(Settings):
    frames: int = Field(
        30,
        ge=1,
        le=MAX_FRAMES_PER_TASK,
        description="Frames to collect for a label, unless the request gives a number.",
    )
    min_frames: int = Field(
        3, ge=1, le=1000, description="A label with fewer frames than this is not taught."
    )
    holdout_frames: int = Field(
        5,
        ge=0,
        le=100,
        description="Most frames per label and given condition that a lesson keeps for scoring. "
        "With 0, no image outlives its job.",
    )
    frame_timeout: float = Field(
        10.0,
        gt=0,
        le=3600,
        description="Collection ends after this many seconds without a usable frame.",
    )
    link_timeout: float = Field(
        30.0,
        gt=0,
        le=LONGEST_LINK_TIMEOUT,
        description="In a fleet, a lesson fails once its robot has been out of reach for this "
        "many seconds.",
    )
    open_task_timeout: float = Field(
        600.0,
        gt=0,
        le=86400,
        description="Seconds that an open task waits for its next label before it trains.",
    )
    training_threads: int = Field(
        0, ge=0, le=256, description="CPU threads for training. 0: all cores but one."
    )
    training_cpu_share: float = Field(
        0.25,
        ge=0,
        le=1,
        description="The share of a busy core that each training thread is given; it also gets "
        "all idle time. 0: idle time only. From 0.5 on, it runs at normal priority.",
    )
    training_timeout: float = Field(
        900.0, gt=0, le=86400, description="Seconds without progress after which training is ended."
    )
    training_attempts: int = Field(
        3,
        ge=1,
        le=10,
        description="How often a lesson is trained at most, if its process is killed, hangs or "
        "runs out of memory. Its frames are kept for that, for at most a day.",
    )
    training_retry_delay: float = Field(
        30.0,
        ge=0,
        le=3600,
        description="Seconds before the second attempt. Each later one waits four times as long.",
    )


class RegistrySettings(Settings):
    promotion: Literal["auto", "manual"] = Field(
        "auto",
        description="auto: a version that passes the gate goes live. manual: it is staged "
        "until promote is called.",
    )
    keep_versions: int = Field(
        20, ge=1, le=1000, description="How many versions are kept. Older ones are deleted."
    )
    disk_budget_mb: int = Field(
        2000,
        ge=1,
        le=10**7,
        description="The oldest versions are deleted to keep the store within this size.",
    )
    holdout_limit: int = Field(
        3000,
        ge=0,
        le=50_000,
        description="Most holdout frames in all. When the holdout is full, frames are dropped "
        "from the labels that have the most.",
    )
