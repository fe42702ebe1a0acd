"""Scoring is routing for all trees at once. This gives each owner's sides, level by level."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np

from veilboost_common.arrays import Array, Integers, Words, spans
from veilboost_common.crypto.ot_extension import Receiver, Sender
from veilboost_common.data.rules import RuleSet, TreeRules
from veilboost_common.data.table import Table
from veilboost_common.protocols.branching import answer_branches, ask_branches
from veilboost_common.protocols.channel import Channel
from veilboost_common.protocols.levels import depths_of
from veilboost_common.protocols.routing import RouteAnswerer, RouteAsker
from veilboost_common.row_sets import members_of

_BATCH_CELLS = 1 << 22  # rows times trees
_MULTIWAY_BATCH_ROWS = 1 << 16


def batches(rows: int, trees: int, levels: int, *, multiway: bool = False) -> list[slice]:
    """How every party cuts the rows, so that memory stays bounded for any model."""
    if multiway:
        return spans(rows, _MULTIWAY_BATCH_ROWS)
    return spans(rows, 64 * max(1, _BATCH_CELLS // (max(1, trees) << max(6, levels))))


class Sides(Protocol):
    """One owner's splits, as the initiator sees them. Nodes are (tree, number), sorted."""

    def start(self, rows: slice) -> None:
        """Begin a batch."""

    def ask(self, level: int, nodes: Integers, turns: Words) -> None:
        """Send what is needed and do not wait, so that all owners work at once."""

    def second_sides(self, level: int, nodes: Integers) -> Words:
        """For each node, a bitmap that is right for that node's own rows."""

    def branches(self, level: int, reach: Words) -> list[Array]:
        """Instead, in a multiway tree: for each node's bitmap, the branches of its members."""


class OwnSplits:
    """A party's rules, by level."""

    def __init__(self, trees: Sequence[TreeRules]) -> None:
        places = [(tree, number) for tree, rules in enumerate(trees) for number in sorted(rules)]
        self.trees, self.nodes = len(trees), np.array(places, np.int64).reshape(-1, 2)
        self.rules = RuleSet([trees[tree][number] for tree, number in places])
        self.is_multiway = any(rule.branches for rules in trees for rule in rules.values())
        depths = depths_of(self.nodes[:, 1], multiway=self.is_multiway)
        self.levels = [np.flatnonzero(depths == d) for d in range(depths.max(initial=-1) + 1)]


class LocalSides:
    def __init__(self, splits: OwnSplits, table: Table | Array) -> None:
        """A table, or the values that the rules have read from one."""
        self._splits = splits
        self._values = table if isinstance(table, np.ndarray) else splits.rules.read(table)
        self.rows = self._values.shape[1]

    def start(self, rows: slice) -> None:
        self._rows = rows

    def ask(self, level: int, nodes: Integers, turns: Words) -> None:
        pass

    def second_sides(self, level: int, nodes: Integers) -> Words:
        return self._splits.rules.second_sides(self._values, self._rows, self._splits.levels[level])

    def branches(self, level: int, reach: Words) -> list[Array]:
        return [self.all_branches(level, n)[members_of(rows)] for n, rows in enumerate(reach)]

    def all_branches(self, level: int, node: int) -> Array:
        which = self._splits.levels[level][node]
        return self._splits.rules.branches(self._values, self._rows, which)


class PartnerSides:
    def __init__(self, channel: Channel, receiver: Receiver, trees: int, levels: int) -> None:
        self._channel, self._receiver, self._trees, self._levels = channel, receiver, trees, levels

    def start(self, rows: slice) -> None:
        self._rows = rows.stop - rows.start
        self._router = RouteAsker(self._channel, self._trees, self._rows, self._levels)

    def ask(self, level: int, nodes: Integers, turns: Words) -> None:
        self._router.ask(self._receiver, level, nodes, turns)

    def second_sides(self, level: int, nodes: Integers) -> Words:
        return self._router.second_sides(nodes)

    def branches(self, level: int, reach: Words) -> list[Array]:
        return ask_branches(self._channel, self._receiver, reach, self._rows)


def answer_sides(
    channel: Channel, sender: Sender, splits: OwnSplits, table: Table | Array, levels: int
) -> None:
    """The participant's role, opposite `PartnerSides`. `levels` is the model's depth."""
    local = LocalSides(splits, table)
    for rows in batches(local.rows, splits.trees, levels, multiway=splits.is_multiway):
        local.start(rows)
        router = RouteAnswerer(channel, splits.trees, rows.stop - rows.start, levels)
        for level, places in enumerate(splits.levels):
            if splits.is_multiway:
                branches_at = partial(local.all_branches, level)
                answer_branches(channel, sender, len(places), rows.stop - rows.start, branches_at)
            elif len(places):
                nodes = splits.nodes[places]
                router.answer(sender, level, nodes, local.second_sides(level, nodes))
