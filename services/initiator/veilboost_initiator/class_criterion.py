"""Grows on class counts: ID3, C4.5, and CART with more than two classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from veilboost_common.arrays import Floats, Integers
from veilboost_common.crypto.randomness import Stream
from veilboost_common.protocols.levels import multiway_numbers
from veilboost_initiator.count_merit import Offers, choose
from veilboost_initiator.grower import Found, by_place, halve, side_by_side
from veilboost_initiator.model import Model, Node
from veilboost_initiator.portions import Discounts, check_branches, child_discounts, fan_out
from veilboost_initiator.pruning import prune_by_cost, prune_pessimistically
from veilboost_initiator.sources import Level, Source
from veilboost_initiator.tally import Tally


class ClassCriterion:
    def __init__(self, model: Model, labels: Floats, weights: Floats, rounding: Stream) -> None:
        self.rows, self._options, self._is_multiway = len(labels), model.options, model.is_multiway
        noise = np.floor(rounding.uniform(self.rows) * 2**20) / 2**20
        self._examples = labels.astype(np.int64), len(model.task.classes or ()), weights, noise
        self._is_drawn = weights > 0
        self._room = model.options.max_nodes - 1 if model.is_multiway else 2 << model.options.depth
        self.met_node_limit = self._is_full = False
        self._fractions = [0.0]
        self._gains: dict[int, float] = {}

    def describe(self, level: Level) -> list[Node]:
        discounts = level.discounts or [()] * len(level.rows)
        self._tally = tally = Tally(level.rows, discounts, *self._examples, self._options)
        covers = tally.weights.sum(1)
        shares = (tally.weights / covers[:, None]).tolist()
        return [
            Node(
                number=number,
                value=shares[i][-1],
                rows=int(self._is_drawn[tally.members[i]].sum()),
                cover=covers[i],
                shares=shares[i],
                fraction=self._fractions[i] if self._is_multiway else 0,
            )
            for i, number in enumerate(level.numbers.tolist())
        ]

    def find_splits(self, sources: Sequence[Source], level: Level) -> Found:
        if self._is_full:  # the widest level would be searched for the last few places
            return {}
        offered = side_by_side(lambda source: source.count(level, self._tally), sources)
        offers = Offers.joined(offered, 1)
        groups = self._within_node_limit(offers)
        owners = np.repeat(np.arange(len(sources)), [some.gain.shape[1] for some in offered])
        owners, places = np.where(groups < 0, -1, owners[groups]), np.arange(len(groups))
        candidates = offers.candidate[places, groups]
        self._gains.update(zip(level.numbers.tolist(), offers.gain[places, groups], strict=True))
        splits = side_by_side(
            lambda n: sources[n].divide(level, np.where(owners == n, candidates, -1)),
            range(len(sources)),
        )
        return by_place(owners, splits)

    def descend(self, level: Level, found: Found, nodes: list[Node]) -> Level:
        if not self._is_multiway:
            return halve(level, found)
        tally, shares_lacking = self._tally, self._options.learner == "c45"
        rows, self._fractions = [], []
        discounts: list[Discounts] = []
        for place, (_, won) in sorted(found.items()):
            check_branches(won.branches, won.branch_count)
            # The rounded weights decide, as they did in the search.
            weights = np.bincount(won.branches, tally.units[place], won.branch_count + 1)[1:]
            heavy = weights >= tally.least[place]
            numbers = multiway_numbers(level.depth + 1, len(discounts) + heavy.sum())
            children = np.zeros(won.branch_count, np.int64)
            children[heavy] = numbers[len(discounts) :]
            nodes[place].branches = tuple(children.tolist())
            rows.append(
                fan_out(nodes[place], level.rows[place], won.branches, share_lacking=shares_lacking)
            )
            fractions = (weights[heavy] / weights[heavy].sum() * shares_lacking).tolist()
            above = level.discounts[place] if level.discounts else ()
            discounts += child_discounts(above, rows[-1], fractions)
            self._fractions += fractions
        depth, together = level.depth + 1, np.concatenate(rows)
        return replace(level, depth=depth, numbers=numbers, rows=together, discounts=discounts)

    def settle(self, nodes: dict[int, Node]) -> None:
        for number, node in nodes.items():
            if node.owner is not None:
                node.gain = float(self._gains[number])
        if self._options.ccp_alpha:  # gains are in halves of the Gini index
            prune_by_cost(nodes, self._options.ccp_alpha / 2 * nodes[1].cover)
        if self._options.learner == "c45" and self._options.confidence < 1:
            prune_pessimistically(nodes, self._options.confidence)

    def _within_node_limit(self, offers: Offers) -> Integers:
        """Each node's winning group, or -1. Splits get room in order of gain."""
        learner, gamma = self._options.learner, self._options.gamma
        groups = choose(learner, offers, gamma, self._room)
        won = np.flatnonzero(groups >= 0)
        gains, children = offers.gain[won, groups[won]], offers.children[won, groups[won]]
        order = np.argsort(-gains)
        late = order[np.cumsum(children[order]) > self._room]
        # Equal gains fall together, since the order of the nodes differs from run to run.
        refused = gains <= gains[late].max(initial=-1)
        groups[won[refused]] = -1
        self._is_full = bool(refused.any())
        self._room -= int(children[~refused].sum())
        unlimited = choose(learner, offers, gamma, int(offers.children.max()))
        self.met_node_limit |= bool((groups != unlimited).any())
        return groups
