import numpy as np
import pytest

from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.images.drawn_rooms import Room
from ebll_ros.images.preprocess import fit
from ebll_ros.perception.view_change import last_change
from ebll_ros.store.store import Store


@pytest.mark.parametrize(
    ("shown", "first"),
    [
        ([None] * 20 + [4] * 10, 20),
        ([None] * 5 + [4] * 25, 5),
        ([4] * 10 + [None] * 10 + [5] * 10, 20),
        ([4] * 15 + [None] * 15, 15),
        ([None] * 29 + [4], 29),
        ([4] * 30, 0),
        ([None] * 30, 0),
        ([4], 0),
    ],
)
def test_only_the_frames_since_the_last_change_match_the_newest(room_store, shown, first):
    store, room, rng = Store(room_store), Room(1), np.random.default_rng(0)
    engine = Evaluator(store).engine(store.open_live()[0].model)
    views = (room.view([], rng) if x is None else room.holding(x, rng) for x in shown)
    assert last_change(engine.embed(np.stack([fit(x.pixels, 160) for x in views]))) == first
