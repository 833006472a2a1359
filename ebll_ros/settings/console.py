"""Where the browser console listens, and what it shows."""

from pydantic import Field

from ebll_ros.settings.base import Settings


class ConsoleSettings(Settings):
    host: str = Field(
        "127.0.0.1",
        min_length=1,
        description="The address to listen on. On any but a loopback address, the console "
        "requires a token.",
    )
    port: int = Field(8642, ge=0, le=65535, description="The port to listen on. 0: any free one.")
    camera: str = Field(
        "", description="Which of the classifier's cameras to show. Empty: the first."
    )
    upload_limit_mb: int = Field(
        500, ge=1, le=100_000, description="The most that one upload of photos or a video may hold."
    )
