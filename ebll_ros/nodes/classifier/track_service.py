"""The service `tracked_object`, by which the learner learns what a track's ID stands for."""

from typing import Any

from ebll_ros.errors import EbllError
from ebll_ros.images.boxes import relative
from ebll_ros.images.decode import decode, message_size
from ebll_ros.masks.pointing import is_held_up
from ebll_ros.nodes.classifier.last_seen import REMEMBERED_SECONDS
from ebll_ros.nodes.classifier.requests import RequestContext
from ebll_ros.nodes.classifier.stream import Stream
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.lesson_frames import jpeg_message
from ebll_ros.nodes.common.messages import region_message
from ebll_ros.nodes.common.threaded import Pool
from ebll_ros.perception.detection import Detection
from ebll_ros.perception.object_finder import own_box
from ebll_ros.settings.nodes import RegionSettings
from ebll_ros.srv import GetTrack

_AIM = "Aim at one, by a point, a box or a track."


class TrackService:
    def __init__(self, node: Base, context: RequestContext) -> None:
        self._node = node
        self._context = context
        node.serve(GetTrack, "tracked_object", self._respond, Pool(1, "tracks"))

    def _respond(self, request: Any, response: Any) -> None:
        stream = self._context.stream(request.camera)
        track = request.track or self._meant(stream)
        if not track:
            return
        seen = stream.last_seen(track)
        if not seen:
            raise EbllError(
                f"No object with the ID {track} is remembered. An ID holds for one camera, and for "
                f"at most {REMEMBERED_SECONDS // 60} minutes after its object was last seen."
            )
        pixels = decode(seen.image, self._context.recognizer().pixel_range)
        response.image = jpeg_message(pixels, seen.image.header)
        response.box = region_message(own_box(seen.detection))
        response.message = _described(seen.detection)

    def _meant(self, stream: Stream) -> int:
        """The track of the one object that a user can mean. 0 if the frames are crops of one."""
        synced = stream.latest
        if not synced:
            raise EbllError(f"No image has come. {stream.why_silent()}")
        if synced.detections or self._node.settings.of(RegionSettings).region:
            return 0
        objects = self._context.search(stream, synced, unknown=True)
        size = message_size(synced.image)
        held_up = [each for each in objects if is_held_up(relative(own_box(each), *size))]
        # An unknown thing in the middle may be a person, beside the wrong answer that is meant.
        if not any(each.answer.known for each in held_up):
            held_up += [each for each in objects if each.answer.known and held_up]
        choices = {each.track: each for each in held_up or objects}
        if not choices:
            raise EbllError("No object is seen. Hold it up, or aim at it by a point or a box.")
        if len(choices) > 1:
            listed = "; ".join(map(_described, choices.values()))
            raise EbllError(f"Several things are in view. {_AIM} They are: {listed}.")
        return next(iter(choices))


def _described(found: Detection) -> str:
    name = repr(found.answer.label) if found.answer.known else "unknown"
    return f"track {found.track}, {name}, at {list(found.region)}"
