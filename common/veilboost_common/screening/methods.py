"""The initiator's side of each method: from one party's sums to a finding for each feature."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import special

from veilboost_common.arrays import Flags, Floats, Integers
from veilboost_common.errors import ProtocolError
from veilboost_common.screening.distances import UNIT, halve_groups
from veilboost_common.screening.scores import SCORE_UNIT, Progress
from veilboost_common.screening.significance import (
    chi_square_tail,
    normal_point,
    peak_of,
    shrunk_squares,
)
from veilboost_common.screening.sources import Source, Sums
from veilboost_common.wire.screening_pb2 import ScreeningTerms


class Bin(NamedTuple):
    rows: int
    events: int
    woe: float  # ln(the bin's share of the events / its share of the controls)
    missing: bool


@dataclass(frozen=True)
class Findings:
    """By position. A feature that had no test of its own has no statistic, and a p-value of 1."""

    statistics: Floats
    p_values: Floats
    tests: int
    bins: dict[int, list[Bin]] = field(default_factory=dict)


def rank_findings(sums: Sums, labels: Integers) -> Findings:
    """The statistic is a chi-square with a degree of freedom for each score."""
    centred = labels - labels.mean()
    deviation = math.sqrt(np.square(centred).sum() * len(labels) / (len(labels) - 1))
    steps = peak_of(sums.notes) * np.abs(centred).max() / deviation
    squares = shrunk_squares(sums.values / (SCORE_UNIT * deviation), steps)
    owners = np.repeat(np.arange(len(sums.sizes)), sums.sizes)
    statistics = np.bincount(owners, squares, minlength=len(sums.sizes))
    tested = sums.sizes > 0
    return Findings(
        np.where(tested, statistics, np.nan),
        chi_square_tail(statistics, sums.sizes),
        int(tested.sum()),
    )


def evidence_findings(sums: Sums, labels: Integers) -> Findings:
    """The statistic is the information value, and the test a G-test with Williams's correction."""
    totals = np.array([[labels.sum()], [len(labels) - labels.sum()]])
    values, g_statistics = np.full(len(sums.sizes), np.nan), np.zeros(len(sums.sizes))
    bins, ends = {}, sums.sizes.cumsum()
    for feature in np.flatnonzero(sums.sizes).tolist():
        own = slice(ends[feature] - sums.sizes[feature], ends[feature])
        counts = np.stack([sums.values[own], sums.notes[own] - sums.values[own]])
        counts = np.hstack([counts, totals - counts.sum(1, keepdims=True)])
        rows = counts.sum(0)
        if counts.min() < 0 or rows.min() < 1:
            raise ProtocolError("the partner's bins do not add up")
        # A bin that lacks a class would have infinite evidence, so it gets half a row of each.
        shares = (counts + 0.5 * (counts.min(0) == 0)) / totals
        woe = np.log(shares[0] / shares[1])
        values[feature] = ((shares[0] - shares[1]) * woe).sum()
        excess = ((len(labels) / rows).sum() - 1) * ((len(labels) / totals).sum() - 1)
        g_statistics[feature] = (
            2 * special.rel_entr(counts, totals * rows / len(labels)).sum()
        ) / (1 + excess / (6 * len(labels) * sums.sizes[feature]))
        missing = [False] * (len(rows) - 1) + [bool(sums.has_missing[feature])]
        bins[feature] = list(map(Bin, rows.tolist(), counts[0].tolist(), woe.tolist(), missing))
    p_values = chi_square_tail(np.maximum(g_statistics, 0), sums.sizes)
    return Findings(values, p_values, len(bins), bins)


def distance_findings(
    source: Source,
    features: int,
    terms: ScreeningTerms,
    rows: int,
    label_peak: int,
    alpha: float,
    progress: Progress,
) -> Findings:
    """The statistic is the bias-corrected squared distance correlation."""
    statistics, p_values, rounds = np.full(features, np.nan), np.ones(features), []
    gate = normal_point(alpha) / math.sqrt(rows * (rows - 3) / 2)

    def passes(groups: list[slice]) -> Flags:
        values, peaks = source.measure(groups)
        correlations = values / UNIT**2
        single = np.array([group.stop - group.start == 1 for group in groups])
        final = single & (values != 0)
        places = np.array([group.start for group in groups])[final]
        statistics[places] = correlations[final]
        # The chi-square holds if either side is balanced. Its tail grows with both skews at once.
        steps = _skew(peaks[final]) * _skew(np.array(label_peak)) / math.sqrt(rows)
        deviations = np.sqrt(np.maximum(1 + rows * correlations[final], 0))
        p_values[places] = chi_square_tail(shrunk_squares(deviations, steps), np.array(1))
        passed = (correlations > gate) & ~single
        source.announce(passed)
        rounds.append(len(groups))
        return passed

    halve_groups(features, terms, passes, progress)
    return Findings(statistics, p_values, sum(rounds))


def _skew(peak_codes: Integers) -> Floats:
    """The skewness of a two-valued variable with this peak."""
    return peak_of(peak_codes) - 1 / peak_of(peak_codes)
