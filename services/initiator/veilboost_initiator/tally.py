"""One level's class counts, rounded to integers that the secure product can sum."""

from collections.abc import Callable, Sequence

import numpy as np

from veilboost_common.arrays import Array, Floats, Integers, Words
from veilboost_common.data.counted import Groups
from veilboost_common.data.queries import Queries, room_for_sums
from veilboost_common.protocols.counting import node_batches
from veilboost_common.protocols.product import ProductShape
from veilboost_common.training_options import TrainOptions
from veilboost_initiator.count_merit import Offers, best_offers
from veilboost_initiator.portions import Discounts, portions_of


def counts_per_node(classes: int) -> int:
    """Queries are pairs of vectors."""
    return classes + classes % 2


class Tally:
    """Each node has a scale of its own, which is whole so that plain counts of rows stay exact."""

    def __init__(
        self,
        rows: Words,
        discounts: Sequence[Discounts],
        labels: Integers,
        classes: int,
        weights: Floats,
        noise: Floats,
        options: TrainOptions,
    ) -> None:
        self._rows, self._labels, self._learner = rows, labels, options.learner
        self._vectors = counts_per_node(classes)
        self.members: list[Integers] = []
        self.units: list[Array] = []  # each member's rounded weight
        self.weights, self._scale = np.empty((len(rows), classes)), np.empty(len(rows))
        self._totals = np.empty((len(rows), classes), np.int64)
        for node, (bitmap, above) in enumerate(zip(rows, discounts, strict=True)):
            members, portions = portions_of(bitmap, above)
            here = weights[members] * portions
            scale = room_for_sums(len(labels)) / here.sum()
            self._scale[node] = scale = scale // 1 or scale
            units = np.floor(here * scale + noise[members]).astype(np.int32)
            self.members.append(members)
            self.units.append(units)
            self.weights[node] = np.bincount(labels[members], here, classes)
            self._totals[node] = np.bincount(labels[members], units, classes)
        self.least = np.maximum(options.min_child_weight * self._scale * (1 - 1e-9), 1)

    def offers(self, sums_of: Callable[[Queries], Integers], groups: Groups) -> Offers:
        """`sums_of` gives an owner's left sums, as (queries, 2, candidates)."""
        shape, parts = ProductShape(len(self._labels), int(groups.sizes.sum())), []
        for batch in node_batches(len(self._rows), self._vectors, shape):
            sums = sums_of(self._queries(batch)).reshape(-1, self._vectors, shape.candidates)
            known = self._totals[batch], self.least[batch], self._scale[batch]
            parts.append(best_offers(self._learner, sums[:, : known[0].shape[1]], *known, groups))
        return Offers.joined(parts, 0)

    def _queries(self, batch: slice) -> Queries:
        """Nodes with no row in common share their vectors."""
        rows, each = self._rows[batch], self._vectors // 2
        together = np.bitwise_or.reduce(rows)
        overlap = np.bitwise_count(together).sum() < np.bitwise_count(rows).sum()
        first = each * np.arange(len(rows)) * overlap
        pairs = np.zeros((first[-1] + each, 64 * rows.shape[1], 2), np.int32)
        for at, members, units in zip(first, self.members[batch], self.units[batch], strict=True):
            labels = self._labels[members]
            pairs[at + labels // 2, members, labels % 2] = units
        return Queries(pairs, (first[:, None] + np.arange(each)).reshape(-1), rows.repeat(each, 0))
