"""Splits in words. Only the initiator's own can be more than a name for each side."""

from itertools import pairwise

import numpy as np

from veilboost_common.data.rules import NO_BRANCH, Rule
from veilboost_initiator.model import Node

_NAMED_CATEGORIES = 3
_DAY_SECONDS = 86_400


def describe_children(split: Node) -> dict[int, str]:
    """From each child's number to the rows that go there, in the order in which to read them."""
    if not split.branches:
        sides = _sides(split.rule) if split.rule else ["side A", "side B"]
        return dict(zip(split.children, sides, strict=False))
    if split.rule is None:
        return {child: f"branch {at}" for at, child in enumerate(split.children, 1)}
    cells: dict[int, list[str]] = {}
    for cell, branch in zip(_cells(split.rule), split.rule.branches, strict=True):
        if branch != NO_BRANCH and (child := split.branches[branch - 1]):
            cells.setdefault(child, []).append(cell)
    return {child: " or ".join(some) for child, some in cells.items()}


def _cells(rule: Rule) -> list[str]:
    if rule.kind == "category":
        return [*(f"= {category}" for category in rule.categories), "any other", "missing"]
    edges = [_value(threshold, rule.kind) for threshold in rule.thresholds]
    if not edges:
        return ["present", "missing"]
    between = [f"{low} to < {high}" for low, high in pairwise(edges)]
    return [f"< {edges[0]}", *between, f"≥ {edges[-1]}", "missing"]


def _sides(rule: Rule) -> list[str]:
    """A dagger marks the side of missing values."""
    if rule.kind == "category" and rule.categories:
        named = ", ".join(rule.categories[:_NAMED_CATEGORIES])
        if (more := len(rule.categories) - _NAMED_CATEGORIES) > 0:
            named += f" or {more:,} more"
        sides = [f"= {named}", f"≠ {named}"][:: -1 if rule.others_left else 1]
    elif rule.kind != "category" and rule.below is not None:
        sides = [f"{sign} {_value(rule.below, rule.kind)}" for sign in "<≥"]
    else:
        sides = ["missing", "present"][:: 1 if rule.missing_left else -1]
        return sides[:: -1 if rule.swapped else 1]
    sides[not rule.missing_left] += " †"
    return sides[:: -1 if rule.swapped else 1]


def _value(number: float, kind: str) -> str:
    if kind == "date":
        moment = np.datetime64(round(number * _DAY_SECONDS), "s")
        return str(np.datetime_as_string(moment, "auto")).replace("T", " ")
    return f"{number:z,.{6 if abs(number) < 1e5 else 9}g}".replace("-", "−")
