"""Where the initiator gets its sums: from a table that it holds, or from a participant."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from veilboost_common.arrays import Array, Flags, Integers, in_parallel, kernel, spans
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.screening.distances import Points, arrange
from veilboost_common.screening.scores import Batch, Progress, score_batches
from veilboost_common.wire.screening_pb2 import ScreeningTerms

_ROWS_A_TASK = 16


class Sums(NamedTuple):
    """All that `ranks` or `iv` discloses. See `Scored`."""

    sizes: Integers  # scores of each feature
    has_missing: Array
    notes: Integers  # this and `values` have an entry for each score
    values: Integers


class Source(ABC):
    """One party's features, known by position. It is started, asked, and told the selection."""

    @abstractmethod
    def start(self, terms: ScreeningTerms, tested: Flags, vector: Array) -> int:
        """Fix the rows and the label's vector. Returns the number of features."""

    @abstractmethod
    def sums(self, progress: Progress) -> Sums: ...

    @abstractmethod
    def measure(self, groups: list[slice]) -> tuple[Integers, Integers]:
        """Each group's inner product with the vector, and its peak code."""

    @abstractmethod
    def announce(self, flags: Flags) -> None:
        """Which of the groups just measured have passed or, at the end, the selected features."""


class LocalSource(Source):
    """The initiator's own features, and the plaintext twin of a participant's."""

    def __init__(self, table: AlignedTable) -> None:
        self._table = table
        self.names = list(table.features)  # by position, once started

    def start(self, terms: ScreeningTerms, tested: Flags, vector: Array) -> int:
        self._terms, self._vector = terms, vector.astype(np.int32)
        if terms.method == "dcov":
            self.names, points = arrange(on_rows(self._table, tested))
            self._shared = self._table.runner.share(points), self._table.runner.share(self._vector)
        return len(self.names)

    def sums(self, progress: Progress) -> Sums:
        parts = [Sums(*[np.empty(0, np.int64)] * 4)]
        parts += score_batches(self._table, self._terms, progress, _batch_sums, self._vector)
        return Sums(*map(np.concatenate, zip(*parts, strict=True)))

    def measure(self, groups: list[slice]) -> tuple[Integers, Integers]:
        runner = self._table.runner
        calls = ((groups[some], *self._shared) for some in runner.portions(len(groups)))
        values, peaks = zip(*runner.map(_group_products, calls), strict=True)
        return np.concatenate(values), np.concatenate(peaks)

    def announce(self, flags: Flags) -> None:
        """The initiator knows already."""


def _batch_sums(batch: Batch, vector: Array) -> Sums:
    tasks = spans(len(batch.notes), _ROWS_A_TASK)
    parts = in_parallel(lambda some: _products(batch.rows(some), vector), tasks)
    values = np.concatenate([np.empty(0, np.int64), *parts])
    return Sums(batch.sizes, batch.has_missing, batch.notes, values)


def _group_products(
    groups: list[slice], points: Points, vector: Array
) -> tuple[Integers, Integers]:
    peaks = np.empty(len(groups), np.int64)
    values = in_parallel(
        lambda one: _products(points.vectors(groups[one], peaks[one]), vector),
        spans(len(groups), 1),
    )
    return np.concatenate(values), peaks


def on_rows(table: AlignedTable, tested: Flags) -> AlignedTable:
    return replace(table, picked=table.picked[tested])


@kernel
def _products(matrix: Array, vector: Array) -> Integers:
    out = np.empty(len(matrix), np.int64)
    for row in range(len(matrix)):
        total = 0
        for i in range(len(vector)):
            total += matrix[row, i] * vector[i]
        out[row] = total
    return out
