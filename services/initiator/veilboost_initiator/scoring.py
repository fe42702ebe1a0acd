"""The initiator's side of scoring."""

from collections.abc import Iterator, Sequence

import numpy as np

from veilboost_common.arrays import Floats, Words
from veilboost_common.data.table import Table
from veilboost_common.errors import InputError
from veilboost_common.protocols.channel import Channel
from veilboost_common.protocols.ot_setup import start_receiver
from veilboost_common.protocols.scoring import LocalSides, OwnSplits, PartnerSides, Sides, batches
from veilboost_common.row_sets import add_to_rows, to_bitmap
from veilboost_common.wire.training_pb2 import ScoringPlan
from veilboost_initiator.model import Model, Tree
from veilboost_initiator.objectives import objective_for


class Forest:
    """Trees as flat arrays over all their nodes, in order. `depth` is the model's."""

    def __init__(self, trees: Sequence[Tree], depth: int) -> None:
        self._trees, self._depth = len(trees), depth
        listed = [(index, node) for index, tree in enumerate(trees) for node in tree.nodes]
        self._places = np.array([(i, node.number) for i, node in listed], np.int64).reshape(-1, 2)
        self.values = np.array([node.value for _, node in listed], np.float64)
        self.outputs = np.array([trees[index].output for index, _ in listed], np.int64)
        self.owners = np.array([-1 if n.owner is None else n.owner for _, n in listed], np.int64)
        tree, number = self._places.T
        keys = tree << 32 | number
        self.first_children = np.searchsorted(keys, tree << 32 | 2 * number)
        self.roots, self.leaves = np.flatnonzero(number == 1), np.flatnonzero(self.owners < 0)
        depths = np.frexp(number)[1] - 1
        self._levels = [
            {
                int(owner): np.flatnonzero((depths == level) & (self.owners == owner))
                for owner in np.unique(self.owners[(depths == level) & (self.owners >= 0)])
            }
            for level in range(depth)
        ]

    def walk(self, owners: Sequence[Sides], rows: int) -> Iterator[tuple[slice, Words]]:
        """Batches of rows, each with a bitmap for every node of the rows that reach it."""
        for batch in batches(rows, self._trees, self._depth):
            words = -(-(batch.stop - batch.start) // 64)
            reach = np.zeros((len(self.values), words), np.uint64)
            turns = np.zeros((self._trees, self._depth, words), np.uint64)
            reach[self.roots] = to_bitmap(np.ones(batch.stop - batch.start, np.bool_))[:words]
            for sides in owners:
                sides.start(batch)
            for level, splits in enumerate(self._levels):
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
        some, leaves = np.ascontiguousarray(margins[:, rows]), self.leaves
        add_to_rows(some, self.outputs[leaves], self.values[leaves], reach, leaves)
        margins[:, rows] = some

    def add_to(self, margins: Floats, owners: Sequence[Sides]) -> None:
        for rows, reach in self.walk(owners, margins.shape[1]):
            self.add_leaves(margins, rows, reach)


def starting_margins(model: Model, table: Table) -> Floats:
    """(outputs, rows) before the first tree."""
    margins = np.repeat(np.array(model.base)[:, None], table.rows, 1)
    if (name := model.options.base_margin) is not None:
        margins += table.numbers(name)
        if not np.isfinite(margins).all():
            raise InputError(f"the base margin column {name!r} has a missing or infinite value")
    return margins


class ScoringSession:
    """Set up once, with a channel for each of the model's partners, it scores any number of tables.

    For each one, every partner must serve its own table of the same people in the same order.
    """

    def __init__(self, model: Model, channels: Sequence[Channel]) -> None:
        trees = model.trees
        self.model, self.forest = model, Forest(trees, model.depth)
        self.objective = objective_for(model.task, model.options)
        self._own = OwnSplits([tree.own_rules() for tree in trees])
        for channel in channels:
            channel.send(ScoringPlan(run=model.run, trees=len(trees)))
        self._partners: list[Sides] = [
            PartnerSides(channel, start_receiver(channel), len(trees), model.depth)
            for channel in channels
        ]

    def owners(self, table: Table) -> list[Sides]:
        return [LocalSides(self._own, table), *self._partners]

    def margins(self, table: Table) -> Floats:
        margins = starting_margins(self.model, table)
        self.forest.add_to(margins, self.owners(table))
        return margins

    def scores(self, table: Table) -> Floats:
        """(outputs, rows): the positive class's probability, each class's, or the quantity."""
        return self.objective.scores(self.margins(table))
