"""Sibling subtraction: only one child of each split is summed."""

import numpy as np

from veilboost_common.arrays import Array, Flags, Integers


def first_children(split: Integers) -> Flags:
    """Which nodes of a level a secure product sums: the root, or each split's first child."""
    return np.arange(max(1, 2 * len(split))) % 2 == 0


def child_numbers(numbers: Integers, split: Integers) -> Integers:
    """The heap numbers of the next level. The root is 1, and t has children 2t and 2t + 1."""
    return (2 * numbers[split, None] + np.arange(2)).reshape(-1)


class LevelSums:
    """Works alike on sums and on shares of them."""

    def __init__(self) -> None:
        self._previous: Array = np.empty(0)

    def complete(self, split: Integers, summed: Flags, sums: Array) -> Array:
        """All of a level's sums, from those of the `summed` nodes and of the level before."""
        if len(split):
            level = np.empty((len(summed), *sums.shape[1:]), sums.dtype)
            level[summed], level[~summed] = sums, self._previous[split] - sums
            sums = level
        self._previous = sums
        return sums
