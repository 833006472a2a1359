"""The replay's plot, without nodes, so that it is also drawn with the oldest matplotlib."""

from PIL import Image

from ebll_bench.replay.plot import save_timeline
from ebll_bench.usage import Usage, UsageSample
from ebll_ros.images.frame import Annotation
from ebll_ros.simulation.replay.records import Phase, SentFrame


def test_a_timeline_is_drawn(tmp_path):
    frames = [
        SentFrame(i, i, Annotation("cup"), 0, i, Phase(i % 4), 0.01, version=1 + i // 3)
        for i in range(6)
    ]
    samples = [UsageSample(i, {"classifier": Usage(i / 2, 100)}) for i in range(6)]
    save_timeline(frames, samples, tmp_path / "timeline.png")
    with Image.open(tmp_path / "timeline.png") as picture:
        assert picture.size == (1100, 700)
