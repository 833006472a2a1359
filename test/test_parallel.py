from itertools import count, islice

import pytest

from ebll_ros.parallel import map_in_threads


@pytest.mark.parametrize("threads", [1, 3])
def test_results_keep_their_order_and_items_are_read_only_a_few_ahead(threads):
    assert list(map_in_threads(str, range(7), threads)) == list("0123456")
    items = count()
    assert list(islice(map_in_threads(str, items, threads), 2)) == ["0", "1"]
    assert next(items) <= 2 + threads


def test_an_error_reaches_the_caller():
    with pytest.raises(ValueError, match="mug"):
        list(map_in_threads(int, ["1", "mug"], 2))
