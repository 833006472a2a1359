import numpy as np

from ebll_ros.images.fonts import font_for
from ebll_ros.perception.decoder import Answer, Guess
from ebll_ros.perception.overlay import overlaid


def drawn(name):
    answer = Answer([Guess(7, name, 0.9)], True, 0.9)
    return overlaid(np.zeros((120, 160, 3), np.uint8), [(None, answer)])


def test_a_name_that_no_font_has_is_drawn_as_its_id_with_one_warning(caplog):
    # Unicode has assigned no character here.
    name = "\U000e0fff"
    assert font_for("кружка", 12)
    assert np.array_equal(drawn(name), drawn("label 7"))
    assert font_for(name, 20) is None
    (warning,) = (each.message for each in caplog.records if each.name.startswith("ebll"))
    assert "fonts-noto" in warning
