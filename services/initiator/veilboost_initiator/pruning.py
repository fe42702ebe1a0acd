"""Cuts a grown tree back."""

import math

import numpy as np
from scipy.special import betaincinv

from veilboost_initiator.model import Node

_LEAF_FIELDS = {"number", "value", "rows", "cover", "shares", "fraction"}
_ERRORS_FOR_A_SIMPLER_TREE = 0.1  # as in C4.5


def prune_by_cost(nodes: dict[int, Node], cost: float) -> None:
    """Keep the subtree with the most gain less `cost` a split, as weakest-link pruning does."""
    profits: dict[int, float] = {}
    for number, node in sorted(nodes.items(), reverse=True):
        if node.owner is not None:
            profit = node.gain - cost + sum(profits.get(child, 0) for child in node.children)
            if profit > 0:
                profits[number] = profit
            else:
                _make_leaf(nodes, number)


def prune_pessimistically(nodes: dict[int, Node], confidence: float) -> None:
    """Replace a subtree by a leaf unless it is expected to err less (Quinlan, C4.5, chapter 4)."""
    errors: dict[int, float] = {}
    for number, node in sorted(nodes.items(), reverse=True):
        guess = int(np.argmax(node.shares))
        errors[number] = most_errors(node.cover, node.cover * node.shares[guess], confidence)
        if children := [nodes[child] for child in node.children]:
            # Rows at a branch that was too light for a child keep this node's guess.
            stayed = node.cover - math.fsum(child.cover for child in children)
            right = math.fsum(child.cover * child.shares[guess] for child in children)
            below = most_errors(stayed, node.cover * node.shares[guess] - right, confidence)
            below += math.fsum(errors[child.number] for child in children)
            if below + _ERRORS_FOR_A_SIMPLER_TREE < errors[number]:
                errors[number] = below
            else:
                _make_leaf(nodes, number)


def most_errors(rows: float, right: float, confidence: float) -> float:
    """The upper confidence limit of the binomial error rate, times the rows."""
    if right < 1e-9:
        return max(rows, 0)
    return rows * float(betaincinv(max(rows - right, 0) + 1, right, 1 - confidence))


def _make_leaf(nodes: dict[int, Node], number: int) -> None:
    doomed = nodes[number].children
    while doomed:
        doomed += nodes.pop(doomed.pop()).children
    nodes[number] = Node(**nodes[number].model_dump(include=_LEAF_FIELDS))
