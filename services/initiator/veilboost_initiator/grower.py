"""Grows one tree, level by level, by any criterion and from any mix of feature sources."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypeVar

import numpy as np

from veilboost_common.arrays import Integers, Words
from veilboost_common.protocols.levels import child_numbers
from veilboost_common.row_sets import to_bitmap
from veilboost_initiator.model import INITIATOR, Node, Tree
from veilboost_initiator.sources import Level, Source, WonSplit

Item = TypeVar("Item")
Result = TypeVar("Result")

Found = dict[int, tuple[int, WonSplit]]  # the owner and split at each place in a level that has one


class Criterion(Protocol):
    """What one tree is fitted to. For each level, its methods are called in this order."""

    rows: int

    def describe(self, level: Level) -> list[Node]:
        """The level's nodes, as leaves."""

    def find_splits(self, sources: Sequence[Source], level: Level) -> Found:
        """Even a node that cannot split is searched: skipping it would tell a partner why."""

    def descend(self, level: Level, found: Found, nodes: list[Node]) -> Level: ...

    def settle(self, nodes: dict[int, Node]) -> None:
        """Once the tree is grown: record the gains, and prune."""


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """A thread for each item, as each may wait for its partner. The last runs on this one."""
    *others, last = items
    with ThreadPoolExecutor(max(1, len(others)), thread_name_prefix="source") as pool:
        futures = [pool.submit(work, item) for item in others]
        result = work(last)
        return [*(future.result() for future in futures), result]


def grow(
    sources: Sequence[Source], index: int, criterion: Criterion, depth: int
) -> tuple[Tree, Words]:
    """The tree, and a bitmap of the rows at each of its nodes. Owners number as `sources` do."""
    rows = to_bitmap(np.ones((1, criterion.rows), np.bool_))
    level = Level(index, 0, np.empty(0, np.int64), np.array([1]), rows, rows[:0])
    nodes: dict[int, Node] = {}
    rows_at: dict[int, Words] = {}
    while True:
        described = criterion.describe(level)
        for node, bitmap in zip(described, level.rows, strict=True):
            nodes[node.number], rows_at[node.number] = node, bitmap
        if level.depth == depth or not (found := criterion.find_splits(sources, level)):
            break
        for place, (owner, won) in found.items():
            node = described[place]
            node.owner, node.feature = owner, won.feature
            node.rule = won.rule if owner == INITIATOR else None
        level = criterion.descend(level, found, described)
    criterion.settle(nodes)
    side_by_side(
        lambda owner: sources[owner].end_tree([n for n in nodes if nodes[n].owner == owner]),
        range(len(sources)),
    )
    return Tree(nodes=list(nodes.values())), np.stack([rows_at[number] for number in nodes])


def by_place(owners: Integers, splits: Sequence[list[WonSplit]]) -> Found:
    """From each place's owner, or -1, and each owner's splits."""
    return {
        place: (owner, won)
        for owner, some in enumerate(splits)
        for place, won in zip(np.flatnonzero(owners == owner).tolist(), some, strict=True)
    }


def halve(level: Level, found: Found) -> Level:
    """The level below binary splits."""
    split = np.array(sorted(found))
    second = level.rows[split] & np.stack([found[place][1].second_side for place in sorted(found)])
    turns = np.concatenate([level.turns, np.bitwise_or.reduce(second, keepdims=True)])
    rows = np.stack([level.rows[split] ^ second, second], 1).reshape(-1, second.shape[1])
    return Level(
        level.tree, level.depth + 1, split, child_numbers(level.numbers, split), rows, turns
    )
