"""Feature sources: whoever can offer a node's best split and say where its rows go."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, cast

import numpy as np

from veilboost_common.arrays import Array, Flags, Floats, Integers, Words
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.data.counted import CountedFeatures
from veilboost_common.data.histogram import pair_histogram
from veilboost_common.data.owned import OwnedFeatures, is_restricted
from veilboost_common.data.queries import Queries, sum_width
from veilboost_common.data.rules import Rule, TreeRules
from veilboost_common.protocols.levels import LevelSums
from veilboost_common.protocols.scoring import LocalSides, OwnSplits, Sides
from veilboost_common.row_sets import members_of
from veilboost_common.split_merit import Totals, exact_best, improved, sealed_best
from veilboost_common.wire.training_pb2 import TrainingPlan
from veilboost_initiator.count_merit import Offers
from veilboost_initiator.gradients import Gradients
from veilboost_initiator.portions import Discounts
from veilboost_initiator.tally import Tally


@dataclass(frozen=True)
class Level:
    tree: int
    depth: int
    split: Integers  # the places of these nodes' parents in the level before
    numbers: Integers
    rows: Words  # a bitmap for each node, of all rows, drawn for this tree or not
    turns: Words  # for each level above, the rows that went to a second child
    discounts: Sequence[Discounts] = ()  # in a multiway tree, which has no `split` or `turns`


class WonSplit(NamedTuple):
    feature: str
    rule: Rule | None = None
    second_side: Words = np.empty(0, np.uint64)  # right for the node's own rows
    direction: int = 0  # 1 if the second child must not score lower, -1 if not higher
    # Instead, for a multiway split: the branch of each of the node's rows.
    branches: Array = np.empty(0, np.uint16)
    branch_count: int = 0


class Source(Protocol):
    is_constrained: bool

    def search(self, level: Level, gradients: Gradients, totals: Totals) -> None:
        """Runs beside the other sources' searches."""

    def challenge(self, best: Floats) -> Floats:
        """Runs in turn. Raises each node's merit if this source can do better."""

    def split(self, level: Level, won: Flags) -> list[WonSplit]:
        """One for each node that this source won."""

    def count(self, level: Level, tally: Tally) -> Offers:
        """For class counts, in place of `search` and `challenge`."""

    def divide(self, level: Level, winners: Integers) -> list[WonSplit]:
        """Then in place of `split`, given each node's winning candidate, or -1 if it lost."""

    def end_tree(self, kept: list[int]) -> None:
        """Returns once the owner has stored its splits at these nodes."""

    def sides(self, trees: slice, *, validation: bool) -> Sides:
        """For scoring the training or the validation rows with finished trees."""

    def finish(self, trees: int, *, rescore: bool) -> None:
        """Keep this many trees, and expect to score with them once more if `rescore`."""


class LocalSource:
    """Columns that this process holds. `trees` grows with the rules of each finished tree."""

    def __init__(
        self,
        owned: OwnedFeatures,
        plan: TrainingPlan,
        table: AlignedTable,
        validation: AlignedTable | None,
        trees: list[TreeRules],
    ) -> None:
        self.is_constrained, self._plan = owned.is_constrained, plan
        self._owned, self._trees, self._sums = owned, trees, LevelSums()
        self._tables = table, validation or table
        self._rules: TreeRules = {}

    def search(self, level: Level, gradients: Gradients, totals: Totals) -> None:
        rows = level.rows & gradients.drawn
        summed = np.ones(len(rows), np.bool_)
        if level.depth:  # only the smaller child of each split
            sizes = np.bitwise_count(rows).sum(1)
            summed[::2] = sizes[::2] <= sizes[1::2]
            summed[1::2] = ~summed[::2]
        sums = self._left_sums(gradients.queries(rows[summed]))
        sums = self._sums.complete(level.split, summed, sums)
        permits = None
        if is_restricted(self._plan, self.is_constrained):
            permits = self._owned.permits(self._plan, level.tree, level.depth)
        self._choose(sums, totals, permits)

    def _left_sums(self, queries: Queries) -> Integers:
        candidates = self._owned.candidates
        return candidates.left_sums(pair_histogram(candidates.table, queries))

    def _choose(self, sums: Integers, totals: Totals, permits: Flags | None) -> None:
        self._merits, self._positions = exact_best(sums, totals, permits)

    def challenge(self, best: Floats) -> Floats:
        return np.maximum(best, self._merits)

    def split(self, level: Level, won: Flags) -> list[WonSplit]:
        splits = [self._owned.split(position) for position in self._positions[won]]
        self._rules.update(zip(level.numbers[won].tolist(), (s.rule for s in splits), strict=True))
        return [WonSplit(s.rule.feature, s.rule, s.second_side, s.direction) for s in splits]

    def count(self, level: Level, tally: Tally) -> Offers:
        return tally.offers(self._left_sums, cast(CountedFeatures, self._owned).groups)

    def divide(self, level: Level, winners: Integers) -> list[WonSplit]:
        owned, splits = cast(CountedFeatures, self._owned), []
        if not owned.is_multiway:
            self._positions = winners
            return self.split(level, winners >= 0)
        for place in np.flatnonzero(winners >= 0):
            rule, branches = owned.branching(winners[place])
            self._rules[int(level.numbers[place])] = rule
            own, count = (
                branches[members_of(level.rows[place])],
                owned.groups.branches(winners[place]),
            )
            splits.append(WonSplit(rule.feature, rule, branches=own, branch_count=count))
        return splits

    def end_tree(self, kept: list[int]) -> None:
        self._trees.append({number: self._rules[number] for number in kept})

    def sides(self, trees: slice, *, validation: bool) -> Sides:
        return LocalSides(OwnSplits(self._trees[trees]), self._tables[validation])

    def finish(self, trees: int, *, rescore: bool) -> None:
        del self._trees[trees:]


class SealedTwinSource(LocalSource):
    """Chooses in plaintext exactly as a participant's sealed search would."""

    def _choose(self, sums: Integers, totals: Totals, permits: Flags | None) -> None:
        self._width = sum_width(self._owned.candidates.table.rows)
        layout = self._owned.candidates.layout
        self._scores, self._positions = sealed_best(sums, totals, permits, layout, self._width)

    def challenge(self, best: Floats) -> Floats:
        return improved(best, self._scores, self._width)
