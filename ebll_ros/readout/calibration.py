"""Makes a score the probability that its label is right. The constants were fitted on validation
frames, from other places and days than those of the lessons. docs/benchmarks.md has the errors.
"""

import numpy as np

from ebll_ros.readout.statistics import Floats

ODDS_OF_TAUGHT = 10.0
"""Of an object that was taught, against one that was not, at a familiarity of 0.5."""
LEAST_ODDS = 1e-3
_SUREST = 0.92
_OBJECTNESS_WEIGHT, _FAMILIARITY_WEIGHT, _OFFSET = 2.0, 0.75, -2.0


def chance_of_being_taught(familiarity: Floats) -> Floats:
    """Scores are multiplied by this. Without it, the only label of a store would always score 1."""
    odds = ODDS_OF_TAUGHT * familiarity + LEAST_ODDS
    chance: Floats = odds / (odds + 1 - familiarity)
    return chance


def object_familiarity(lda_familiarity: Floats, objectness: Floats) -> Floats:
    """The LDA's own familiarity tells strangers apart, and the locator's `objectness` scenery."""
    # However sure the locator is, the object must still look like one of the labels.
    odds = _OBJECTNESS_WEIGHT * log_odds(np.minimum(objectness, _SUREST))
    odds += _FAMILIARITY_WEIGHT * log_odds(lda_familiarity)
    familiarity: Floats = (1 + np.tanh((odds + _OFFSET) / 2)) / 2
    return familiarity


def log_odds(probability: Floats) -> Floats:
    kept = probability.clip(1e-6, 1 - 1e-6)
    odds: Floats = np.log(kept / (1 - kept))
    return odds


def probability(odds: Floats) -> Floats:
    """The inverse of `log_odds`. It is never 1, so a strictness of 1 names nothing."""
    chance: Floats = 1 / (1 + np.exp(-odds.clip(-60, 14)))
    return chance
