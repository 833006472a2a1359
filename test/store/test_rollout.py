from typing import get_args

import pytest

from ebll_ros.store.kinds import RULES, Kind
from ebll_ros.store.rollout import Rollout

SETTLED = Rollout(live=5, staged=5)
WITH_CANARY = SETTLED.with_canaries(("robot1",))
ON_TRIAL = WITH_CANARY.with_new(6, RULES["trained"], manual=False)


def staged_kinds(rollout, manual):
    return {kind for kind in RULES if rollout.with_new(9, RULES[kind], manual).live != 9}


def test_every_kind_has_its_rules():
    assert set(RULES) == set(get_args(Kind))


@pytest.mark.parametrize(
    ("rollout", "manual", "kinds"),
    [
        (SETTLED, False, set()),
        (SETTLED, True, {"quick", "trained", "merge", "import"}),
        (SETTLED, None, set()),
        (Rollout(live=5, staged=5, manual=True), None, {"quick", "trained", "merge", "import"}),
        (Rollout(live=5, staged=6), None, set(RULES)),
        (WITH_CANARY, False, {"trained", "merge", "import"}),
        (Rollout(live=5, staged=6), True, set(RULES)),
        (Rollout(live=5, staged=6), False, set()),
        (ON_TRIAL, False, set(RULES)),
        (ON_TRIAL.with_canaries(()), False, set(RULES)),
        (Rollout(), True, set()),
    ],
)
def test_which_kinds_of_version_await_promotion(rollout, manual, kinds):
    assert staged_kinds(rollout, manual) == kinds


def test_the_canaries_get_each_staged_version_for_as_long_as_they_are_canaries():
    assert (WITH_CANARY.for_canaries, ON_TRIAL.for_canaries) == (5, 6)
    later = ON_TRIAL.with_new(7, RULES["rename"], manual=False)
    assert (later.live, later.for_canaries) == (5, 7)
    assert later.with_canaries(()).for_canaries == 5
    assert Rollout(live=5, staged=6).with_canaries(("robot1",)).for_canaries == 6


def test_a_promotion_ends_the_trial_only_if_it_reaches_the_canaries_version():
    later = ON_TRIAL.with_new(7, RULES["rename"], manual=False)
    partly = later.with_live(6)
    assert (partly.live, partly.for_canaries, partly.rollbacks) == (6, 7, 0)
    assert staged_kinds(partly, manual=False) == set(RULES)
    assert staged_kinds(partly.with_live(7), manual=False) == {"trained", "merge", "import"}


def test_a_rollback_takes_the_canaries_back_too_and_cancels_the_jobs():
    assert ON_TRIAL.rolled_back_to(5) == WITH_CANARY.model_copy(update={"rollbacks": 1})
