"""Feature sources: whoever can offer a node's best split and say where its rows go."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from veilboost_common.arrays import Flags, Floats, Integers, Words
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.data.histogram import pair_histogram
from veilboost_common.data.owned import OwnedFeatures, samples_features
from veilboost_common.data.queries import sum_width
from veilboost_common.data.rules import Rule, TreeRules
from veilboost_common.protocols.levels import LevelSums
from veilboost_common.protocols.scoring import LocalSides, OwnSplits, Sides
from veilboost_common.split_merit import Totals, exact_best, improved, sealed_best
from veilboost_common.wire.training_pb2 import FeatureSampling
from veilboost_initiator.gradients import Gradients


@dataclass(frozen=True)
class Level:
    tree: int
    depth: int
    split: Integers  # the places of these nodes' parents in the level before
    numbers: Integers
    rows: Words  # a bitmap for each node, of all rows, drawn for this tree or not
    turns: Words  # for each level above, the rows that went to a second child
    gradients: Gradients
    totals: Totals


class WonSplit(NamedTuple):
    second_side: Words  # right for the node's own rows
    direction: int  # 1 if the second child must not score lower, -1 if not higher, else 0
    feature: str
    rule: Rule | None = None


class Source(Protocol):
    features: int
    is_constrained: bool

    def begin(self, sampling: FeatureSampling) -> None: ...

    def search(self, level: Level) -> None:
        """Runs beside the other sources' searches."""

    def challenge(self, best: Floats) -> Floats:
        """Runs in turn. Raises each node's merit if this source can do better."""

    def split(self, level: Level, won: Flags) -> list[WonSplit]:
        """One for each node that this source won."""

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
        table: AlignedTable,
        validation: AlignedTable | None,
        trees: list[TreeRules],
    ) -> None:
        self.features, self.is_constrained = len(table.features), owned.is_constrained
        self._owned, self._trees, self._sums = owned, trees, LevelSums()
        self._tables = table, validation or table
        self._rules: TreeRules = {}

    def begin(self, sampling: FeatureSampling) -> None:
        self._sampling = sampling

    def search(self, level: Level) -> None:
        rows, candidates = level.rows & level.gradients.drawn, self._owned.candidates
        summed = np.ones(len(rows), np.bool_)
        if level.depth:  # only the smaller child of each split
            sizes = np.bitwise_count(rows).sum(1)
            summed[::2] = sizes[::2] <= sizes[1::2]
            summed[1::2] = ~summed[::2]
        cells = pair_histogram(candidates.table, level.gradients.queries(rows[summed]))
        sums = self._sums.complete(level.split, summed, candidates.left_sums(cells))
        permits = None
        if self.is_constrained or samples_features(self._sampling):
            permits = self._owned.permits(self._sampling, level.tree, level.depth)
        self._choose(sums, level.totals, permits)

    def _choose(self, sums: Integers, totals: Totals, permits: Flags | None) -> None:
        self._merits, self._positions = exact_best(sums, totals, permits)

    def challenge(self, best: Floats) -> Floats:
        return np.maximum(best, self._merits)

    def split(self, level: Level, won: Flags) -> list[WonSplit]:
        splits = [self._owned.split(position) for position in self._positions[won]]
        self._rules.update(zip(level.numbers[won].tolist(), (s.rule for s in splits), strict=True))
        return [WonSplit(s.second_side, s.direction, s.rule.feature, s.rule) for s in splits]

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
