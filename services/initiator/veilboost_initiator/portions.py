"""Rows in a multiway tree, where one that lacks a split's value may be shared among branches."""

from collections.abc import Sequence

import numpy as np

from veilboost_common.arrays import Array, Floats, Integers, Words
from veilboost_common.data.rules import NO_BRANCH
from veilboost_common.errors import ProtocolError
from veilboost_common.row_sets import bitmap_of, contains, members_of
from veilboost_initiator.model import Node

# For each split above a node that shared any rows: those rows, and the fraction that came this way.
Discounts = tuple[tuple[Words, float], ...]


def check_branches(branches: Array, count: int) -> None:
    if branches.max(initial=0) > count:
        raise ProtocolError("the partner named a branch that does not exist")


def fan_out(split: Node, rows: Words, branches: Array, *, share_lacking: bool) -> Words:
    """A bitmap for each child, given the branch of each of the split's rows."""
    check_branches(branches, len(split.branches))
    order = np.argsort(branches, kind="stable")
    starts = np.searchsorted(branches[order], np.arange(1, len(split.branches) + 1))
    by_branch = np.split(members_of(rows)[order], starts)
    shared = bitmap_of(by_branch[NO_BRANCH], len(rows)) * share_lacking
    taken = zip(by_branch[1:], split.branches, strict=True)
    return np.stack([bitmap_of(members, len(rows)) | shared for members, child in taken if child])


def child_discounts(above: Discounts, rows: Words, fractions: Sequence[float]) -> list[Discounts]:
    """`rows` are the children's bitmaps. A shared row is in them all, and any other in one."""
    shared = rows[0] & rows[1]
    if not shared.any():
        return [above] * len(rows)
    return [(*above, (shared, fraction)) for fraction in fractions]


def portions_of(rows: Words, discounts: Discounts) -> tuple[Integers, Floats]:
    """A node's rows, and how much of each one is there."""
    members = members_of(rows)
    portions = np.ones(len(members))
    for shared, fraction in discounts:
        portions[contains(shared, members)] *= fraction
    return members, portions
