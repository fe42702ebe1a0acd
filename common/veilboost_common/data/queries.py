"""The vectors whose sums a level of a tree needs."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilboost_common.arrays import Integers, Words
from veilboost_common.row_sets import to_flags


@dataclass(frozen=True)
class Queries:
    """Query i is two vectors: pairs[source[i]] on the rows of rows[i], and zero elsewhere.

    A pair is a hessian and a gradient, or two class counts. Its first value is never negative,
    and no sum over any rows reaches 2^width in magnitude.
    """

    pairs: NDArray[np.int32]  # (sources, rows padded to whole tiles, 2)
    source: Integers
    rows: Words  # (queries, words)

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, some: slice) -> "Queries":
        return Queries(self.pairs, self.source[some], self.rows[some])

    def dense(self, rows: int) -> Integers:
        """(queries, 2, rows)"""
        members = to_flags(self.rows, rows)[:, None]
        return self.pairs[self.source, :rows].transpose(0, 2, 1).astype(np.int64) * members


def sum_width(rows: int) -> int:
    """The public bound on the bits of a sum. It leaves a row 5 to 10 units, and small data more."""
    return max(18, (5 * rows).bit_length())


def room_for_sums(rows: int) -> int:
    """The total to scale to. Rounding passes the width with a chance below e^-128 (Hoeffding)."""
    return (1 << sum_width(rows)) - 8 * math.isqrt(rows) - 64
