"""The rows that `ranks` and `iv` multiply with the labels: a few integer scores a feature."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from veilboost_common.arrays import Array, Bytes, Floats, Integers, in_parallel, kernel, spans
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.data.runner import Result
from veilboost_common.data.table import Table
from veilboost_common.screening.cells import dealt_categories, evidence_cells, number_cells
from veilboost_common.screening.rounding import HALF, round_along, to_fixed
from veilboost_common.screening.significance import peak_code
from veilboost_common.wire.screening_pb2 import ScreeningTerms

RANK_SCORES = 8
SCORE_UNIT = 32  # a score of 1; rounding then adds one part in 6,000 to its variance
# Ranks are taken to a 64th, which loses 1% of the highest cosine and less of the others.
_RANK_CELLS = 64
_BATCH_CELLS = 1 << 25
_FEATURES_A_TASK = 16

# Told how many of a party's features are done, and of how many. It may raise to stop the job.
Progress = Callable[[int, int], None]


class Scored(NamedTuple):
    codes: Bytes
    values: Floats  # (scores, cells)
    # Disclosed with each score: its coded peak for `ranks`, and its bin's rows for `iv`.
    notes: Integers
    has_missing: bool  # for `iv`: the last bin, which has no score, holds the missing values


@dataclass(frozen=True)
class Batch:
    """Consecutive features."""

    features: list[Scored]

    @cached_property
    def sizes(self) -> Integers:
        return np.array([len(feature.notes) for feature in self.features])

    @cached_property
    def notes(self) -> Integers:
        return np.concatenate([feature.notes for feature in self.features])

    @property
    def has_missing(self) -> Array:
        return np.array([feature.has_missing for feature in self.features])

    def rows(self, some: slice) -> Array:
        out = np.empty((some.stop - some.start, len(self.features[0].codes)), np.int32)
        for row, (values, codes) in zip(out, self._scores[some], strict=True):
            _spread(values, codes, row)
        return out

    @cached_property
    def _scores(self) -> list[tuple[Floats, Bytes]]:
        return [(values, feature.codes) for feature in self.features for values in feature.values]


def most_scores(terms: ScreeningTerms) -> int:
    return terms.bins if terms.method == "iv" else RANK_SCORES


def score_norm(terms: ScreeningTerms, rows: int) -> float:
    """No row is longer. Rounding moves each entry by less than 1."""
    return math.sqrt(rows) * (1 if terms.method == "iv" else SCORE_UNIT + 1)


def batch_spans(features: int, rows: int) -> list[slice]:
    return spans(features, min(max(_BATCH_CELLS // rows, 16), 4096))


def score_batches(
    table: AlignedTable,
    terms: ScreeningTerms,
    progress: Progress,
    work: Callable[[Batch, Any], Result],
    argument: Any,
) -> Iterator[Result]:
    """What `work` makes of each batch and the argument, wherever the table's runner runs it."""
    runner, names = table.runner, list(table.features)
    batches, bins = batch_spans(len(names), table.rows), terms.bins * (terms.method == "iv")
    shared = runner.share_table(table), bins, work, runner.share(argument)
    results = runner.map(_score_batch, ((names[batch], *shared) for batch in batches))
    for batch, result in zip(batches, results, strict=True):
        yield result
        progress(batch.stop, len(names))


def _score_batch(
    names: list[str], table: Table, bins: int, work: Callable[[Batch, Any], Result], argument: Any
) -> Result:
    """With no bins, the scores are those of `ranks`."""

    def score(task: slice) -> list[Scored]:
        if bins:
            return [bin_indicators(table, name, bins) for name in names[task]]
        return [rank_scores(table, name) for name in names[task]]

    parts = in_parallel(score, spans(len(names), _FEATURES_A_TASK))
    return work(Batch([feature for part in parts for feature in part]), argument)


def rank_scores(table: Table, name: str) -> Scored:
    """Uncorrelated scores of mean 0 and deviation SCORE_UNIT. A constant has none."""
    if table.features[name] == "category":
        cells = dealt_categories(table, name, RANK_SCORES + 1)
        wanted = np.eye(len(cells.counts))
    else:
        cells = number_cells(table, name, _RANK_CELLS)
        wanted = _cosines(cells.counts, cells.has_missing)
    scores = _orthonormal(wanted, cells.counts)
    return Scored(cells.codes, SCORE_UNIT * scores, peak_code(np.abs(scores).max(1)), False)


def bin_indicators(table: Table, name: str, bins: int) -> Scored:
    """The last bin needs no sum: it follows from the totals."""
    codes, counts, has_missing = evidence_cells(table, name, bins)
    return Scored(codes, np.eye(len(counts))[:-1], counts[:-1], has_missing)


@kernel
def _spread(values: Floats, codes: Bytes, out: Array) -> None:
    fixed, total = np.empty(len(values), np.int64), HALF
    for cell in range(len(values)):
        fixed[cell] = to_fixed(values[cell])
    for row in range(len(out)):
        out[row], total = round_along(fixed[codes[row]], total)


@kernel
def _cosines(counts: Integers, has_missing: bool) -> Floats:
    """The missing indicator, then cos(k pi u) of the mid-rank u."""
    out, present = np.zeros((1 + RANK_SCORES, len(counts))), len(counts) - has_missing
    out[0, -1] = has_missing
    rows, below = counts[:present].sum(), 0
    for cell in range(present):
        for k in range(1, RANK_SCORES + 1):
            out[k, cell] = math.cos(math.pi * k * (below + counts[cell] / 2) / rows)
        below += counts[cell]
    return out


@kernel
def _orthonormal(wanted: Floats, counts: Integers) -> Floats:
    """Gram-Schmidt over the rows, after the constant. What adds almost nothing is left out."""
    basis, found, rows = np.ones((1 + RANK_SCORES, len(counts))), 1, counts.sum()
    for score in wanted:
        for earlier in basis[:found]:
            overlap = 0.0
            for cell in range(len(counts)):
                overlap += counts[cell] * earlier[cell] * score[cell]
            for cell in range(len(counts)):
                score[cell] -= earlier[cell] * overlap / rows
        squares = 0.0
        for cell in range(len(counts)):
            squares += counts[cell] * score[cell] ** 2
        if squares > 0.25 and found <= RANK_SCORES:
            for cell in range(len(counts)):
                basis[found, cell] = score[cell] * math.sqrt(rows / squares)
            found += 1
    return basis[1:found]
