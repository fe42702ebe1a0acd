"""Grows on gradients and hessians: boosting, and with unit hessians least squares and Gini."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from veilboost_common.arrays import Floats, Integers
from veilboost_initiator.gradients import Gradients
from veilboost_initiator.grower import Found, by_place, halve, side_by_side
from veilboost_initiator.model import Node
from veilboost_initiator.pruning import prune_by_cost
from veilboost_initiator.sources import Level, Source


@dataclass(frozen=True)
class Growth:
    reg_lambda: float
    gamma: float
    max_delta_step: float  # 0 is no bound
    shrinkage: float
    cost_per_split: float = 0  # in gain per unit of weight: weaker subtrees are pruned


class GradientCriterion:
    def __init__(self, gradients: Gradients, growth: Growth) -> None:
        self.rows, self._gradients, self._growth = len(gradients.hessian), gradients, growth
        self._bounds = np.array([[-1.0, 1.0]]) * (growth.max_delta_step or np.inf)
        self._directions = np.empty(0, np.int64)
        self._strengths: dict[int, float] = {}

    def describe(self, level: Level) -> list[Node]:
        gradient, hessian, ceiling = self._gradients.exact_sums(level.rows).T
        values = -gradient / np.maximum(hessian + self._growth.reg_lambda, 1e-300)
        if level.depth:
            self._bounds = _child_bounds(self._bounds[level.split], self._directions, values)
        self._is_pure = ceiling + gradient * values <= 1e-12 * ceiling
        shrunk = values.clip(*self._bounds.T) * self._growth.shrinkage
        counts = np.bitwise_count(level.rows & self._gradients.drawn).sum(1)
        numbers = level.numbers.tolist()
        self._strengths.update(zip(numbers, (-gradient * values).tolist(), strict=True))
        return [
            Node(number=number, value=shrunk[i], rows=counts[i], cover=hessian[i])
            for i, number in enumerate(numbers)
        ]

    def find_splits(self, sources: Sequence[Source], level: Level) -> Found:
        gradients, totals = self._gradients, self._gradients.totals(level.rows)
        best = np.where(self._is_pure, np.inf, gradients.merit_for_gain(totals, self._growth.gamma))
        side_by_side(lambda source: source.search(level, gradients, totals), sources)
        owners = np.full(len(best), -1)
        for owner, source in enumerate(sources):
            challenged = source.challenge(best)
            owners[challenged > best], best = owner, challenged
        splits = side_by_side(lambda n: sources[n].split(level, owners == n), range(len(sources)))
        return by_place(owners, splits)

    def descend(self, level: Level, found: Found, nodes: list[Node]) -> Level:
        self._directions = np.array([found[place][1].direction for place in sorted(found)])
        return halve(level, found)

    def settle(self, nodes: dict[int, Node]) -> None:
        strengths = self._strengths
        for number, node in nodes.items():
            if node.owner is not None:
                node.gain = strengths[2 * number] + strengths[2 * number + 1] - strengths[number]
        if self._growth.cost_per_split:
            prune_by_cost(nodes, self._growth.cost_per_split * nodes[1].cover)


def _child_bounds(parents: Floats, directions: Integers, values: Floats) -> Floats:
    """Under a monotone split, each child's subtree stays on its side of their midpoint."""
    bounds = np.stack([parents, parents], 1)
    middle = values.reshape(-1, 2).clip(parents[:, :1], parents[:, 1:]).mean(1)
    for lower_child, applies in (0, directions > 0), (1, directions < 0):
        bounds[applies, lower_child, 1] = bounds[applies, 1 - lower_child, 0] = middle[applies]
    return bounds.reshape(-1, 2)
