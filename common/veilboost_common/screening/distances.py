"""The vectors of `dcov`: U-centred distance matrices, and the search that halves groups."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from veilboost_common.arrays import Array, Flags, Integers, in_parallel, kernel, spans
from veilboost_common.data.table import Table
from veilboost_common.screening.labels import Label, doubled_ranks
from veilboost_common.screening.rounding import HALF, round_along, to_fixed
from veilboost_common.screening.scores import Progress
from veilboost_common.screening.significance import peak_code
from veilboost_common.wire.screening_pb2 import ScreeningTerms

# The length of a vector: the most that fits the ring. A correlation then errs by about 1.6e-6.
UNIT = 367_000
_NEIGHBOURHOOD = 1024  # features among which correlated ones are sought
_CORRELATED = 0.7
_GROUPS_AT_ONCE = 128
_LEAST_VARYING_ROWS = 20  # with fewer, sparse features correlate by chance


def pair_count(rows: int) -> int:
    return rows * (rows - 1) // 2


def distance_norm(rows: int) -> float:
    """No vector is longer. Rounding moves each entry by less than 1."""
    return UNIT + math.sqrt(pair_count(rows))


@dataclass(frozen=True)
class Points:
    """Features on the sampled rows: doubled ranks, or numbers that stand for categories."""

    values: Array  # (features, rows) of int16
    is_text: Flags

    @classmethod
    def of_label(cls, label: Label) -> "Points":
        ranks = doubled_ranks(label.values).astype(np.int16)
        return cls(ranks[None], np.array([label.kind == "classes"]))

    def vector(self, group: slice, out: Array) -> int:
        """Write the upper triangle of the group's U-centred L1 distances, of length UNIT.

        It is zero if they carry nothing. Returns the code of a single feature's peak: the root of
        its largest entry, in deviations. A group's is 0.
        """
        rows = self.values.shape[1]
        sums, squares = _distances(self.values[group], self.is_text[group], out)
        total, sum_squares = int(sums.sum()), sum(s * s for s in sums.tolist())
        # In integers, so that zero is exactly zero.
        scaled = (
            2 * int(squares) * (rows - 1) * (rows - 2) - 2 * sum_squares * (rows - 1) + total**2
        )
        if not scaled:
            out[:] = 0
            return 0
        length = math.sqrt(scaled / (2 * (rows - 1) * (rows - 2)))
        _centre(sums / (rows - 2) - total / (2 * (rows - 1) * (rows - 2)), UNIT / length, out)
        if group.stop - group.start > 1:
            return 0
        largest = max(out.max(), -out.min()) * math.sqrt(len(out)) / UNIT
        return int(peak_code(np.sqrt(largest)))

    def vectors(self, groups: list[slice], peaks: Array) -> Array:
        out = np.empty((len(groups), pair_count(self.values.shape[1])), np.int32)
        peaks[:] = [self.vector(group, row) for group, row in zip(groups, out, strict=True)]
        return out


def arrange(table: Table) -> tuple[list[str], Points]:
    """The features in file order, but with each followed by those that it correlates with."""
    names = list(table.features)
    is_text = np.array([kind == "category" for kind in table.features.values()], np.bool_)
    values = np.empty((len(names), table.rows), np.int16)

    def rank(some: slice) -> None:
        for at in range(some.start, some.stop):
            if is_text[at]:
                column = table.categories(names[at]).codes
            else:
                column = np.nan_to_num(table.numbers(names[at]), nan=-np.inf)
            values[at] = doubled_ranks(column)

    in_parallel(rank, spans(len(names), 64))
    arranged = []
    for some in spans(len(names), _NEIGHBOURHOOD):
        order = some.start + _correlated_together(values[some], is_text[some])
        values[some], is_text[some] = values[order], is_text[order]
        arranged += [names[at] for at in order]
    return arranged, Points(values, is_text)


def halve_groups(
    features: int, terms: ScreeningTerms, passes: Callable[[list[slice]], Flags], progress: Progress
) -> None:
    """Put groups to `passes`, some at a time. A single feature's test is its last."""
    waiting, settled = spans(features, terms.group_size), 0
    while waiting:
        groups, waiting = waiting[:_GROUPS_AT_ONCE], waiting[_GROUPS_AT_ONCE:]
        for group, goes_on in zip(groups, passes(groups), strict=True):
            size = group.stop - group.start
            if goes_on and size > 1:
                parts = spans(size, (size + 1) // 2 if size > terms.min_group_size else 1)
                waiting += [slice(group.start + p.start, group.start + p.stop) for p in parts]
            else:
                settled += size
        progress(settled, features)


def _correlated_together(values: Array, is_text: Flags) -> Integers:
    rows = values.shape[1]
    varying = np.count_nonzero(values != np.sort(values, 1)[:, rows // 2, None], axis=1)
    # Whole numbers in float64 multiply exactly, so the order is the same on any machine.
    centred = (values - float(rows)) * ((varying >= _LEAST_VARYING_ROWS) & ~is_text)[:, None]
    products = centred @ centred.T
    close = products**2 > _CORRELATED**2 * np.outer(products.diagonal(), products.diagonal())
    leader = np.full(len(values), -1)
    for feature in range(len(values)):
        if leader[feature] < 0:
            leader[close[feature] & (leader < 0)] = leader[feature] = feature
    return np.argsort(leader, kind="stable")


@kernel
def _distances(values: Array, is_text: Flags, out: Array) -> tuple[Integers, int]:
    """Also returns each row's sum of distances, and the triangle's sum of squares."""
    rows, start = values.shape[1], 0
    sums, squares = np.zeros(rows, np.int64), 0
    apart = np.int32(2 * rows // 3)  # two categories are as far apart as two ranks on average
    for row in range(rows - 1):
        line, later_sums = out[start : start + rows - row - 1], sums[row + 1 :]
        start += len(line)
        line[:] = 0
        for feature in range(len(values)):
            own, later = values[feature, row], values[feature, row + 1 :]
            if is_text[feature]:
                for i in range(len(line)):
                    line[i] += apart * (later[i] != own)
            else:
                for i in range(len(line)):
                    line[i] += abs(np.int16(later[i] - own))
        own_sum = 0
        for i in range(len(line)):
            later_sums[i] += line[i]
            own_sum += line[i]
            squares += np.int64(line[i]) * line[i]
        sums[row] += own_sum
    return sums, squares


@kernel
def _centre(offsets: Array, scale: float, out: Array) -> None:
    start, total = 0, HALF
    for row in range(len(offsets) - 1):
        own, later = offsets[row], offsets[row + 1 :]
        line = out[start : start + len(later)]
        start += len(line)
        for i in range(len(line)):
            line[i], total = round_along(to_fixed((line[i] - own - later[i]) * scale), total)
