"""The initiator's side of scoring."""

from collections.abc import Sequence

import numpy as np

from veilboost_common.arrays import Array, Floats
from veilboost_common.data.table import Table
from veilboost_common.errors import InputError
from veilboost_common.protocols.channel import Channel
from veilboost_common.protocols.ot_setup import start_receiver
from veilboost_common.protocols.scoring import LocalSides, OwnSplits, PartnerSides, Sides
from veilboost_common.wire.training_pb2 import ScoringPlan
from veilboost_initiator.forest import Forest
from veilboost_initiator.model import Model
from veilboost_initiator.objectives import objective_for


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
        self._receivers = [start_receiver(channel) for channel in channels]
        self._partners: list[Sides] = [
            PartnerSides(channel, receiver, len(trees), model.depth)
            for channel, receiver in zip(channels, self._receivers, strict=True)
        ]

    def stock(self) -> None:
        """Prepare OTs for later tables, while the partners are busy."""
        for receiver in self._receivers:
            receiver.stock()

    def owners(self, table: Table | Array) -> list[Sides]:
        return [LocalSides(self._own, table), *self._partners]

    def margins(self, table: Table) -> Floats:
        margins = starting_margins(self.model, table)
        self.forest.add_to(margins, self.owners(table))
        return margins

    def scores(self, table: Table) -> Floats:
        """(outputs, rows): the positive class's probability, each class's, or the quantity."""
        return self.objective.scores(self.margins(table))
