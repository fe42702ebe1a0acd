"""Grows one tree, level by level, from any mix of feature sources."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from veilboost_common.arrays import Floats, Integers, Words
from veilboost_common.protocols.levels import child_numbers
from veilboost_common.row_sets import to_bitmap
from veilboost_initiator.gradients import Gradients
from veilboost_initiator.model import INITIATOR, Node, Tree
from veilboost_initiator.pruning import prune_by_cost
from veilboost_initiator.sources import Level, Source, WonSplit

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Growth:
    depth: int
    reg_lambda: float
    gamma: float
    max_delta_step: float  # 0 is no bound
    shrinkage: float
    cost_per_split: float = 0  # in gain per unit of weight: weaker subtrees are pruned


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """A thread for each item, as each may wait for its partner. The last runs on this one."""
    *others, last = items
    with ThreadPoolExecutor(max(1, len(others)), thread_name_prefix="source") as pool:
        futures = [pool.submit(work, item) for item in others]
        result = work(last)
        return [*(future.result() for future in futures), result]


def grow(
    sources: Sequence[Source], index: int, gradients: Gradients, growth: Growth
) -> tuple[Tree, Words]:
    """The tree, and a bitmap of the rows at each of its nodes. Owners number as `sources` do."""
    rows = to_bitmap(np.ones((1, len(gradients.hessian)), np.bool_))
    numbers, split, turns = np.array([1]), np.empty(0, np.int64), rows[:0]
    bounds = np.array([[-1.0, 1.0]]) * (growth.max_delta_step or np.inf)
    directions = np.empty(0, np.int64)
    nodes: dict[int, Node] = {}
    rows_at: dict[int, Words] = {}
    strengths: dict[int, float] = {}
    for depth in range(growth.depth + 1):
        gradient, hessian, ceiling = gradients.exact_sums(rows).T
        values = -gradient / np.maximum(hessian + growth.reg_lambda, 1e-300)
        if depth:
            bounds = _child_bounds(bounds[split], directions, values)
        shrunk = values.clip(*bounds.T) * growth.shrinkage
        counts = np.bitwise_count(rows & gradients.drawn).sum(1)
        for i, number in enumerate(numbers.tolist()):
            nodes[number] = Node(number=number, value=shrunk[i], rows=counts[i], cover=hessian[i])
            rows_at[number], strengths[number] = rows[i], -gradient[i] * values[i]
        if depth == growth.depth:
            break
        totals = gradients.totals(rows)
        level = Level(index, depth, split, numbers, rows, turns, gradients, totals)
        # Even a node that cannot split is searched: skipping it would tell a partner why.
        is_pure = ceiling + gradient * values <= 1e-12 * ceiling
        best = np.where(is_pure, np.inf, gradients.merit_for_gain(totals, growth.gamma))
        found = _find_splits(sources, level, best)
        if not found:
            break
        split = np.array(sorted(found))
        for place, (owner, won) in found.items():
            node = nodes[numbers[place]]
            node.owner, node.feature = owner, won.feature
            node.rule = won.rule if owner == INITIATOR else None
        directions = np.array([found[place][1].direction for place in sorted(found)])
        second = rows[split] & np.stack([found[place][1].second_side for place in sorted(found)])
        turns = np.concatenate([turns, np.bitwise_or.reduce(second, keepdims=True)])
        rows = np.stack([rows[split] ^ second, second], 1).reshape(-1, rows.shape[1])
        numbers = child_numbers(numbers, split)

    for number, node in nodes.items():
        if node.owner is not None:
            node.gain = strengths[2 * number] + strengths[2 * number + 1] - strengths[number]
    if growth.cost_per_split:
        prune_by_cost(nodes, growth.cost_per_split * nodes[1].cover)
    side_by_side(
        lambda owner: sources[owner].end_tree([n for n in nodes if nodes[n].owner == owner]),
        range(len(sources)),
    )
    return Tree(nodes=list(nodes.values())), np.stack([rows_at[number] for number in nodes])


def _find_splits(
    sources: Sequence[Source], level: Level, best: Floats
) -> dict[int, tuple[int, WonSplit]]:
    """The owner and split of each place in the level where some source beats `best`."""
    side_by_side(lambda source: source.search(level), sources)
    owners = np.full(len(best), -1)
    for owner, source in enumerate(sources):
        challenged = source.challenge(best)
        owners[challenged > best], best = owner, challenged
    splits = side_by_side(lambda n: sources[n].split(level, owners == n), range(len(sources)))
    return {
        place: (owner, won)
        for owner, some in enumerate(splits)
        for place, won in zip(np.flatnonzero(owners == owner).tolist(), some, strict=True)
    }


def _child_bounds(parents: Floats, directions: Integers, values: Floats) -> Floats:
    """Under a monotone split, each child's subtree stays on its side of their midpoint."""
    bounds = np.stack([parents, parents], 1)
    middle = values.reshape(-1, 2).clip(parents[:, :1], parents[:, 1:]).mean(1)
    for lower_child, applies in (0, directions > 0), (1, directions < 0):
        bounds[applies, lower_child, 1] = bounds[applies, 1 - lower_child, 0] = middle[applies]
    return bounds.reshape(-1, 2)
