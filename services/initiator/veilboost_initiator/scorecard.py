"""Scorecard scaling: a probability as points that rise as the positive class grows less likely."""

import numpy as np

from veilboost_common.arrays import Floats

# A leaf of a single tree can hold one class only, and its odds are then infinite.
_LEAST_CHANCE = 1e-9


def points(
    chances: Floats, base_points: float = 600, base_odds: float = 50, pdo: float = 20
) -> Floats:
    """`base_points` at odds of `base_odds` to one against, and `pdo` more for each doubling."""
    chances = chances.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
    return base_points + pdo * np.log2((1 - chances) / chances / base_odds)
