"""Walks rows down a model's trees, asking each split's owner which way they go."""

from collections.abc import Iterator, Sequence

import numpy as np

from veilboost_common.arrays import Array, Floats, Integers, Words
from veilboost_common.protocols.levels import depths_of
from veilboost_common.protocols.scoring import Sides, batches
from veilboost_common.row_sets import add_to_rows, to_bitmap
from veilboost_initiator.model import Tree
from veilboost_initiator.portions import Discounts, child_discounts, fan_out, portions_of

_GRID = 2.0**50  # portions of a row add up exactly on it, so the order of branches cannot matter


class Forest:
    """Trees as flat arrays over all their nodes, in order. `depth` is the model's."""

    def __init__(self, trees: Sequence[Tree], depth: int) -> None:
        self._trees, self._depth = len(trees), depth
        listed = [(index, node) for index, tree in enumerate(trees) for node in tree.nodes]
        self._nodes = nodes = [node for _, node in listed]
        self._is_multiway = any(node.branches for node in nodes)
        # (nodes, classes) for a tree grown on class counts, whose `values` are not enough.
        self.shares = np.array([n.shares for n in nodes]) if nodes and nodes[0].shares else None
        self._places = np.array([(i, node.number) for i, node in listed], np.int64).reshape(-1, 2)
        self.values = np.array([node.value for _, node in listed], np.float64)
        self.outputs = np.array([trees[index].output for index, _ in listed], np.int64)
        self.owners = np.array([-1 if n.owner is None else n.owner for _, n in listed], np.int64)
        tree, number = self._places.T
        keys = tree << 32 | number
        # A node's children are consecutive, and follow those of the node before.
        children = [node.children for node in nodes]
        self._child_counts = np.array([*map(len, children)], np.int64)
        first = np.array([some[0] if some else 0 for some in children], np.int64)
        self.first_children = np.searchsorted(keys, tree << 32 | first)
        self.parents = np.full(len(nodes), -1)
        self.parents[number > 1] = np.arange(len(nodes)).repeat(self._child_counts)
        self.roots, self.leaves = np.flatnonzero(number == 1), np.flatnonzero(self.owners < 0)
        depths = depths_of(number, multiway=self._is_multiway)
        self._levels = [
            {
                int(owner): np.flatnonzero((depths == level) & (self.owners == owner))
                for owner in np.unique(self.owners[(depths == level) & (self.owners >= 0)])
            }
            for level in range(depth)
        ]

    def walk(self, owners: Sequence[Sides], rows: int) -> Iterator[tuple[slice, Words]]:
        """Batches of rows, each with a bitmap for every node of the rows that reach it."""
        for batch in batches(rows, self._trees, self._depth, multiway=self._is_multiway):
            words = -(-(batch.stop - batch.start) // 64)
            reach = np.zeros((len(self.values), words), np.uint64)
            turns = np.zeros((self._trees, self._depth, words), np.uint64)
            reach[self.roots] = to_bitmap(np.ones(batch.stop - batch.start, np.bool_))[:words]
            for sides in owners:
                sides.start(batch)
            for level, splits in enumerate(self._levels):
                if self._is_multiway:
                    for owner, nodes in splits.items():
                        self._fan_out(nodes, owners[owner].branches(level, reach[nodes]), reach)
                    continue
                for owner, nodes in splits.items():
                    owners[owner].ask(level, self._places[nodes], turns)
                for owner, nodes in splits.items():
                    second = reach[nodes] & owners[owner].second_sides(level, self._places[nodes])
                    reach[self.first_children[nodes]] = reach[nodes] ^ second
                    reach[self.first_children[nodes] + 1] = second
                    trees, starts = np.unique(self._places[nodes, 0], return_index=True)
                    turns[trees, level] |= np.bitwise_or.reduceat(second, starts)
            yield batch, reach

    def add_leaves(self, margins: Floats, rows: slice, reach: Words) -> None:
        """Tree by tree, so that training and scoring round alike."""
        if self.shares is not None:
            batch = margins[:, rows]
            for at, members, portions in self.portions(reach, ending=True):
                parts = self.shares[at, -len(margins) :, None] * portions
                batch[:, members] += np.rint(parts * _GRID) / _GRID
            return
        some, leaves = np.ascontiguousarray(margins[:, rows]), self.leaves
        add_to_rows(some, self.outputs[leaves], self.values[leaves], reach, leaves)
        margins[:, rows] = some

    def add_to(self, margins: Floats, owners: Sequence[Sides]) -> None:
        for rows, reach in self.walk(owners, margins.shape[1]):
            self.add_leaves(margins, rows, reach)

    def portions(self, reach: Words, *, ending: bool) -> Iterator[tuple[int, Integers, Floats]]:
        """For each node of one tree: its rows, or those `ending` there, and how much of each."""
        discounts: list[Discounts] = [()] * len(self._nodes)
        for at, rows in enumerate(reach):
            if self._child_counts[at]:
                below = self._children(at)
                fractions = [child.fraction for child in self._nodes[below]]
                discounts[below] = child_discounts(discounts[at], reach[below], fractions)
                if ending:
                    rows = rows & ~np.bitwise_or.reduce(reach[below])
            if rows.any():
                yield at, *portions_of(rows, discounts[at])

    def _fan_out(self, nodes: Integers, branches: list[Array], reach: Words) -> None:
        for at, taken in zip(nodes.tolist(), branches, strict=True):
            shares = self._nodes[self.first_children[at]].fraction > 0
            reach[self._children(at)] = fan_out(
                self._nodes[at], reach[at], taken, share_lacking=shares
            )

    def _children(self, at: int) -> slice:
        return slice(self.first_children[at], self.first_children[at] + self._child_counts[at])
