"""Where the initiator gets its sums: from a table that it holds, or from a participant."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from veilboost_common.arrays import Array, Flags, Integers, in_parallel, kernel, spans
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.screening.distances import arrange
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
            self.names, self._points = arrange(on_rows(self._table, tested))
        return len(self.names)

    def sums(self, progress: Progress) -> Sums:
        parts = [Sums(*[np.empty(0, np.int64)] * 4)]
        for batch in score_batches(self._table, self._terms, progress):
            values = np.concatenate([parts[0].values, *self._multiply(batch)])
            parts.append(Sums(batch.sizes, batch.has_missing, batch.notes, values))
        return Sums(*map(np.concatenate, zip(*parts, strict=True)))

    def measure(self, groups: list[slice]) -> tuple[Integers, Integers]:
        peaks = np.empty(len(groups), np.int64)
        values = in_parallel(
            lambda one: _products(self._points.vectors(groups[one], peaks[one]), self._vector),
            spans(len(groups), 1),
        )
        return np.concatenate(values), peaks

    def announce(self, flags: Flags) -> None:
        """The initiator knows already."""

    def _multiply(self, batch: Batch) -> list[Integers]:
        tasks = spans(len(batch.notes), _ROWS_A_TASK)
        return in_parallel(lambda some: _products(batch.rows(some), self._vector), tasks)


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
