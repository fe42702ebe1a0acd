"""The splits that a party's bins offer. They are the rows of its matrix in the secure product."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from veilboost_common.arrays import Array, Flags, Integers, Words
from veilboost_common.data.binned import Bins
from veilboost_common.data.binning import Column
from veilboost_common.data.rules import Rule

MAX_CANDIDATES = 1 << 19  # 5,000 features with missing values have 315,000 at 32 bins
_WORTH_SHORTLISTING = 800  # candidates spared in one level
_USUAL_NODES = 16  # blocks are laid out if a level of this many nodes would use them


class Candidate(NamedTuple):
    """Its left side is the rows whose code is in [low, high), and perhaps the missing ones."""

    column: int
    low: int
    high: int
    takes_missing: bool = False


@dataclass(frozen=True)
class Layout:
    """All that the initiator learns of a participant's candidates.

    First come `loose` candidates, then `blocks` runs of `block_size`. A block holds thresholds
    of one feature, and its first `probes` stand for it until it is shortlisted.
    """

    loose: int
    blocks: int
    block_size: int

    @property
    def count(self) -> int:
        return self.loose + self.blocks * self.block_size

    @property
    def probes(self) -> int:
        return self.block_size.bit_length()

    @property
    def finalists(self) -> int:
        return min(self.blocks, 12, max(3, self.blocks // 16))

    @property
    def spared(self) -> int:
        """The candidates of a node that shortlisting leaves unscored."""
        return self.blocks * (self.block_size - self.probes) - self.finalists * self.block_size

    def for_level(self, nodes: int) -> "Layout":
        """Shortlisting adds round trips, so a level with little to spare scores everything."""
        worthwhile = nodes * self.spared >= _WORTH_SHORTLISTING
        return self if worthwhile else Layout(self.count, 0, self.block_size)


@dataclass(frozen=True)
class Candidates:
    table: Bins
    layout: Layout
    listed: Integers  # one Candidate a row

    def __len__(self) -> int:
        return len(self.listed)

    @property
    def column(self) -> Integers:
        return self.listed[:, 0]

    def left_sums(self, cell_sums: Array) -> Array:
        """(..., columns, cells) to (..., candidates), in any integer type."""
        running = np.zeros((*cell_sums.shape[:-1], cell_sums.shape[-1] + 1), cell_sums.dtype)
        np.cumsum(cell_sums, axis=-1, out=running[..., 1:])
        running = running.reshape(*cell_sums.shape[:-2], -1)
        start, stop, missing_start, missing_stop = self._ends
        left = running.take(stop, -1) - running.take(start, -1)
        if missing_stop.any():
            left += running.take(missing_stop, -1) - running.take(missing_start, -1)
        return left

    def left_codes(self, index: int) -> list[int]:
        column, low, high, takes_missing = self.listed[index].tolist()
        return [*range(low, high), *[self.table.columns[column].cells - 1] * takes_missing]

    def left_rows(self, index: int) -> Words:
        """A bitmap whose padding is arbitrary."""
        column, low, high, takes_missing = self.listed[index].tolist()
        rows = self.table.at_most(column, high - 1) & ~self.table.at_most(column, low - 1)
        if takes_missing:
            rows |= ~self.table.at_most(column, self.table.columns[column].cells - 2)
        return rows

    def mirrored(self, which: Flags) -> "Candidates":
        """With the two sides exchanged for these candidates, which must be thresholds."""
        listed = self.listed.copy()
        column, _, high, takes_missing = listed[which].T
        ends = np.array([(len(c.thresholds) + 1, c.has_missing) for c in self.table.columns])
        end, has_missing = ends[column].T
        listed[which] = np.column_stack([column, high, end, has_missing - takes_missing])
        return Candidates(self.table, self.layout, listed)

    def rule(self, index: int) -> Rule:
        """The same split, for raw values."""
        number, low, high, takes_missing = self.listed[index].tolist()
        column = self.table.columns[number]
        rule = Rule(feature=column.feature, kind=column.kind, missing_left=bool(takes_missing))
        if column.kind != "category":
            rule.below = column.thresholds[high - 1] if high <= len(column.thresholds) else None
        elif column.pools_rare:
            rule.categories, rule.others_left = column.categories, True
        else:
            rule.categories = column.categories[low:high]
        rule.exact = [category for category in column.exact if category in rule.categories]
        return rule

    @cached_property
    def _ends(self) -> tuple[Integers, Integers, Integers, Integers]:
        column, low, high, takes_missing = self.listed.T
        base = column * (self.table.cells + 1)
        end = base + np.array([c.cells for c in self.table.columns], np.int64)[column]
        return base + low, base + high, (end - 1) * takes_missing, end * takes_missing


def list_candidates(table: Bins, bins: int, *, shortlist: bool = False) -> Candidates:
    runs = [run for number, column in enumerate(table.columns) for run in _runs(number, column)]
    size = bins - 1
    shortest = max(size.bit_length() + 3, 2 * size // 3)  # shorter ones would be mostly padding
    long = [run for run in runs if len(run) >= shortest] if shortlist else []
    if not Layout(0, len(long), size).for_level(_USUAL_NODES).blocks:
        long = []
    listed = [c for run in runs if not long or len(run) < shortest for c in run]
    layout = Layout(len(listed), len(long), size)
    for run in long:
        probes = _probes(table.columns[run[0].column], layout.probes)
        listed += [run[i] for i in probes] + [c for i, c in enumerate(run) if i not in probes]
        # Padding has an empty left side, which no search allows.
        listed += [Candidate(run[0].column, 0, 0)] * (layout.block_size - len(run))
    return Candidates(table, layout, np.array(listed, np.int64).reshape(-1, 4))


def _runs(number: int, column: Column) -> Iterator[list[Candidate]]:
    """Candidates in runs whose neighbours split the rows alike."""
    if column.kind != "category":
        steps = range(1, len(column.thresholds) + 1)
        for takes_missing in (False, True)[: 1 + column.has_missing]:
            yield [Candidate(number, 0, high, takes_missing) for high in steps]
        if column.has_missing:
            yield [Candidate(number, 0, len(column.thresholds) + 1)]
    elif column.pools_rare:
        yield [Candidate(number, 0, 1)]
    else:
        yield from ([Candidate(number, code, code + 1)] for code in range(len(column.categories)))
        if column.has_missing:
            yield [Candidate(number, 0, 0, True)]


def _probes(column: Column, count: int) -> list[int]:
    """Thresholds evenly spaced in the logit of the share of rows below them.

    A step's gain, seen from another threshold, falls by e for each unit of that distance, so
    this spacing serves a rare tail as well as the middle.
    """
    below = np.cumsum(column.counts[: len(column.thresholds) + 1])
    logits = np.log(below[:-1] / (below[-1] - below[:-1]))
    targets = logits[0] + (logits[-1] - logits[0]) * (np.arange(count) + 0.4) / (count - 0.2)
    nearest = np.abs(logits - targets[:, None]).argmin(1)
    steps = np.arange(count)
    distinct = np.minimum(np.maximum.accumulate(nearest - steps), len(logits) - count) + steps
    return list(distinct.tolist())
