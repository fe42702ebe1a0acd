"""A participant as a feature source: the initiator's side of the training conversation."""

import numpy as np

from veilboost_common.arrays import Flags, Floats, Integers
from veilboost_common.data.cache import Cache
from veilboost_common.data.candidates import Layout
from veilboost_common.data.counted import Groups
from veilboost_common.data.owned import is_restricted
from veilboost_common.data.queries import Queries, sum_width
from veilboost_common.errors import ProtocolError
from veilboost_common.protocols.branching import ask_branches
from veilboost_common.protocols.channel import Channel
from veilboost_common.protocols.ciphers import CIPHERS
from veilboost_common.protocols.counting import receive_groups
from veilboost_common.protocols.levels import first_children
from veilboost_common.protocols.open_search import open_sums, send_winners
from veilboost_common.protocols.ot_setup import start_party
from veilboost_common.protocols.product import ProductShape
from veilboost_common.protocols.routing import RouteAsker
from veilboost_common.protocols.scoring import PartnerSides, Sides
from veilboost_common.protocols.searches import SEARCHES, check_candidates, check_features
from veilboost_common.split_merit import Totals
from veilboost_common.wire import training_pb2 as wire
from veilboost_initiator.count_merit import Offers
from veilboost_initiator.gradients import Gradients
from veilboost_initiator.sources import Level, WonSplit
from veilboost_initiator.tally import Tally


class PartnerSource:
    def __init__(self, channel: Channel, plan: wire.TrainingPlan, rows: int, cache: Cache) -> None:
        self._channel, self._plan, self._rows = channel, plan, rows
        channel.send(plan)
        check_features(channel.receive(wire.FeatureCount).features)
        self._party = start_party(channel, is_initiator=True)
        count = channel.receive(wire.CandidateCount)
        self._layout = Layout(count.loose, count.blocks, plan.bins - 1)
        check_candidates(self._layout, plan)
        self.is_constrained = count.constrained
        self._groups = Groups.of_binary_splits(self._layout.count)
        if plan.multiway:
            self._groups = receive_groups(channel, self._layout.count)
        shape = ProductShape(rows, self._layout.count)
        self._product = CIPHERS[plan.cipher].asker(self._party, shape, cache)
        self._search = SEARCHES[plan.split_search].asker(
            self._party, self._layout, sum_width(rows), is_restricted(plan, count.constrained)
        )

    def search(self, level: Level, gradients: Gradients, totals: Totals) -> None:
        self._start(level)
        queries = gradients.queries(level.rows[first_children(level.split)])
        self._search.search(level.split, self._product.shares(queries), totals)

    def challenge(self, best: Floats) -> Floats:
        return self._search.challenge(best)

    def split(self, level: Level, won: Flags) -> list[WonSplit]:
        self._search.announce(won)
        return self._route(level, won)

    def count(self, level: Level, tally: Tally) -> Offers:
        def opened(queries: Queries) -> Integers:
            return open_sums(self._channel, self._product.shares(queries), sum_width(self._rows))

        self._start(level, len(level.numbers))
        return tally.offers(opened, self._groups)

    def divide(self, level: Level, winners: Integers) -> list[WonSplit]:
        send_winners(self._channel, winners)
        won = winners >= 0
        if not (self._plan.multiway and won.any()):
            return self._route(level, won)
        asked = ask_branches(self._channel, self._party.receiver, level.rows[won], self._rows)
        told = self._described(len(asked))
        return [
            WonSplit(feature, branches=branches, branch_count=self._groups.branches(winner))
            for feature, branches, winner in zip(told.features, asked, winners[won], strict=True)
        ]

    def _start(self, level: Level, nodes: int = 0) -> None:
        asked = wire.Level(split=level.split.tolist(), nodes=nodes)
        self._channel.send(wire.TrainingStep(level=asked))
        if not level.depth:
            self._router = RouteAsker(self._channel, 1, self._rows, self._plan.depth)

    def _route(self, level: Level, won: Flags) -> list[WonSplit]:
        if not won.any():
            return []
        nodes = np.column_stack([np.zeros(won.sum(), np.int64), level.numbers[won]])
        self._router.ask(self._party.receiver, level.depth, nodes, level.turns[None])
        told = self._described(len(nodes))
        sides = self._router.second_sides(nodes)
        sides = np.pad(sides, [(0, 0), (0, level.rows.shape[1] - sides.shape[1])])
        directions = np.sign(told.directions).tolist()
        return list(map(WonSplit, told.features, [None] * len(nodes), sides, directions))

    def _described(self, splits: int) -> wire.WonSplits:
        told = self._channel.receive(wire.WonSplits)
        if not len(told.features) == len(told.directions) == splits:
            raise ProtocolError("the partner described the wrong number of splits")
        return told

    def end_tree(self, kept: list[int]) -> None:
        self._channel.send(wire.TrainingStep(tree_end=wire.TreeEnd(kept=kept)))
        self._channel.receive(wire.ShareSaved)

    def sides(self, trees: slice, *, validation: bool) -> Sides:
        count = trees.stop - trees.start
        return PartnerSides(self._channel, self._party.receiver, count, self._plan.depth)

    def finish(self, trees: int, *, rescore: bool) -> None:
        end = wire.TrainingEnd(trees=trees, rescore=rescore)
        self._channel.send(wire.TrainingStep(training_end=end))
        self._channel.receive(wire.ShareSaved)
