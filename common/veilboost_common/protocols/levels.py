"""How a level's nodes are numbered, and sibling subtraction: one child of a split is summed."""

import numpy as np

from veilboost_common.arrays import Array, Flags, Integers
from veilboost_common.training_options import MAX_NODES


def first_children(split: Integers) -> Flags:
    """Which nodes of a level a secure product sums: the root, or each split's first child."""
    return np.arange(max(1, 2 * len(split))) % 2 == 0


def child_numbers(numbers: Integers, split: Integers) -> Integers:
    """The heap numbers of the next level. The root is 1, and t has children 2t and 2t + 1."""
    return (2 * numbers[split, None] + np.arange(2)).reshape(-1)


def multiway_numbers(depth: int, nodes: int) -> Integers:
    """The numbers of a multiway tree's level, which say nothing of their parents. The root is 1."""
    return depth * MAX_NODES + 1 + np.arange(nodes)


def depths_of(numbers: Integers, *, multiway: bool) -> Integers:
    return numbers // MAX_NODES if multiway else np.frexp(numbers)[1].astype(np.int64) - 1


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
