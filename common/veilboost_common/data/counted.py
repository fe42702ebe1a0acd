"""A party's features as a tree grown on class counts sees them."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from veilboost_common.arrays import Array, Flags, Integers
from veilboost_common.crypto.randomness import Stream
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.data.binning import Column
from veilboost_common.data.cache import Cache
from veilboost_common.data.candidates import Candidate, Layout
from veilboost_common.data.owned import OwnedFeatures
from veilboost_common.data.rules import NO_BRANCH, Rule
from veilboost_common.training_options import Binning


class Groups(NamedTuple):
    """The candidates, in consecutive groups.

    Each candidate of a `binary` group is one side of a split of its own. The candidates of any
    other group are the branches of one split.
    """

    sizes: Integers
    binary: Flags
    lacking: Flags  # the group's last candidate is no split or branch, but the missing values

    @staticmethod
    def of_binary_splits(candidates: int) -> "Groups":
        return Groups(np.array([candidates]), np.array([True]), np.array([False]))

    @property
    def starts(self) -> Integers:
        return np.cumsum(self.sizes) - self.sizes

    def group_of(self, candidate: int) -> int:
        return int(np.searchsorted(self.starts, candidate, "right")) - 1

    def branches(self, candidate: int) -> int:
        group = self.group_of(candidate)
        return 2 if self.binary[group] else int(self.sizes[group] - self.lacking[group])


class CountedFeatures(OwnedFeatures):
    """`multiway` is `id3` or `c45`, for a group to each feature, or empty for binary splits.

    A feature's branches are listed in a secret order, so that neither a branch's number nor the
    place of its opened counts says which value it stands for.
    """

    def __init__(
        self,
        table: AlignedTable,
        bins: int,
        binning: Binning,
        monotone: Mapping[str, int],
        cache: Cache,
        multiway: str,
    ) -> None:
        super().__init__(table, bins, binning, monotone, cache)
        self.groups = Groups.of_binary_splits(len(self.candidates))
        self.is_multiway = bool(multiway)
        if not multiway:
            return
        listed: list[Candidate] = []
        shapes = []
        columns = enumerate(self.candidates.table.columns)
        for _, some in groupby(columns, lambda numbered: numbered[1].feature):
            group, binary, lacking = _group(dict(some), multiway)
            listed += group
            shapes.append((len(group), binary, lacking))
        self.groups = Groups(*map(np.array, zip(*shapes, strict=True)))
        layout = Layout(len(listed), 0, bins - 1)
        self.candidates = replace(self.candidates, layout=layout, listed=np.array(listed, np.int64))

    def branching(self, candidate: int) -> tuple[Rule, Array]:
        """The multiway split that this candidate is part of, and every row's branch."""
        groups, table = self.groups, self.candidates.table
        group, first = groups.group_of(candidate), int(self.candidates.column[candidate])
        column = table.columns[first]
        rule = Rule(feature=column.feature, kind=column.kind, missing_left=False)
        if groups.binary[group]:
            high = int(self.candidates.listed[candidate, 2])
            sides = (2, 1) if Stream().flags(1)[0] else (1, 2)
            rule.thresholds, rule.branches = (column.thresholds[high - 1],), (*sides, NO_BRANCH)
            cells = np.repeat(rule.branches, [high, len(column.thresholds) + 1 - high, 1])
            return rule, cells.astype(np.uint16)[table.codes(first)[: table.rows]]

        start = groups.starts[group]
        branch_of: dict[int, Array] = {}
        for branch in range(groups.branches(candidate)):
            (code,) = self.candidates.left_codes(start + branch)
            number = int(self.candidates.column[start + branch])
            branch_of.setdefault(number, np.zeros(table.cells + 1, np.uint16))[code] = branch + 1
        branches, other, missing = [], NO_BRANCH, NO_BRANCH
        for number, cells in sorted(branch_of.items()):
            column = table.columns[number]
            if column.pools_rare:
                other = int(cells[0])
                continue
            branches += cells[: _plain_cells(column)].tolist()
            rule.categories, rule.thresholds = (
                rule.categories + column.categories,
                (*column.thresholds,),
            )
            rule.exact = rule.exact + column.exact
            missing = int(cells[column.cells - 1]) if column.has_missing else missing
        rule.branches = (*branches, *[other] * (rule.kind == "category"), missing)
        # A feature may span several columns, and a row has a branch in at most one of them.
        rows = [cells[table.codes(number)[: table.rows]] for number, cells in branch_of.items()]
        return rule, np.max(rows, 0)


def _plain_cells(column: Column) -> int:
    if column.kind != "category":
        return len(column.thresholds) + 1
    return 1 if column.pools_rare else len(column.categories)


def _group(columns: dict[int, Column], multiway: str) -> tuple[list[Candidate], bool, bool]:
    """One feature's candidates, whether they are binary, and whether they end with the missing."""
    missing = [Candidate(n, 0, 0, True) for n, column in columns.items() if column.has_missing]
    number, column = next(iter(columns.items()))
    if multiway == "c45" and column.thresholds:
        steps = [Candidate(number, 0, high) for high in range(1, len(column.thresholds) + 1)]
        return steps + missing, True, bool(missing)
    cells = [
        Candidate(n, code, code + 1) for n in columns for code in range(_plain_cells(columns[n]))
    ]
    if multiway == "id3":  # to which missing is one more value
        cells, missing = cells + missing, []
    return [cells[i] for i in Stream().words(len(cells)).argsort()] + missing, False, bool(missing)
