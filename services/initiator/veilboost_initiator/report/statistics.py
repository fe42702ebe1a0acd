"""The report's figures. Each carries every row's influence on it, which gives its interval and,
since two models are judged on the same rows, the interval of the difference between them.

For the AUC this is DeLong's method. Weights are read as sampling weights.
"""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from veilboost_common.arrays import Flags, Floats
from veilboost_initiator.stability import decile_edges

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: Floats
    least: float = -np.inf
    most: float = np.inf

    @cached_property
    def interval(self) -> tuple[float, float]:
        """At 95%, by the normal approximation."""
        reach = _Z * float(np.linalg.norm(self.influence))
        return max(self.least, self.value - reach), min(self.most, self.value + reach)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.influence - other.influence)


def mean(values: Floats, weights: Floats, most: float = np.inf) -> Estimate:
    """Of values that are never negative."""
    shares = weights / weights.sum()
    value, rows = float(values @ shares), int(np.count_nonzero(weights))
    return Estimate(value, (values - value) * shares * np.sqrt(rows / max(1, rows - 1)), 0, most)


def rmse(errors: Floats, weights: Floats) -> Estimate:
    squared = mean(errors**2, weights)
    root = squared.value**0.5
    return Estimate(root, squared.influence / (2 * root or 1), least=0)


def r_squared(errors: Floats, labels: Floats, weights: Floats) -> Estimate:
    left = mean(errors**2, weights)
    total = mean((labels - np.average(labels, weights=weights)) ** 2, weights)
    ratio = left.value / total.value
    return Estimate(1 - ratio, (ratio * total.influence - left.influence) / total.value, most=1)


def average(estimates: list[Estimate]) -> Estimate:
    value = sum(estimate.value for estimate in estimates) / len(estimates)
    influence = np.mean([estimate.influence for estimate in estimates], 0)
    return Estimate(value, influence, estimates[0].least, estimates[0].most)


class Ranking:
    """Rows from the highest score down, equal scores together. Needs events and others."""

    def __init__(self, scores: Floats, events: Flags, weights: Floats) -> None:
        self._places = np.unique(-scores, return_inverse=True)[1]
        self._event_weights, self._other_weights = weights * events, weights * ~events
        # The share of the events, of the others and of all rows, down to each distinct score.
        self.hits, self.false_alarms, self.depth = (
            np.append(0, np.bincount(self._places, some).cumsum() / some.sum())
            for some in (self._event_weights, self._other_weights, weights)
        )

    @cached_property
    def auc(self) -> Estimate:
        others_below, events_above = 1 - _middles(self.false_alarms), _middles(self.hits)
        by_events = mean(others_below[self._places], self._event_weights)
        by_others = mean(events_above[self._places], self._other_weights)
        return Estimate(by_events.value, by_events.influence + by_others.influence, 0, 1)

    @property
    def gini(self) -> Estimate:
        return Estimate(2 * self.auc.value - 1, 2 * self.auc.influence, -1, 1)

    @cached_property
    def widest(self) -> int:
        return int(np.abs(self.hits - self.false_alarms).argmax())

    @cached_property
    def ks(self) -> Estimate:
        above = (self._places < self.widest).astype(np.float64)
        gap = mean(above, self._event_weights) - mean(above, self._other_weights)
        return Estimate(abs(gap.value), np.sign(gap.value) * gap.influence, 0, 1)


def _middles(curve: Floats) -> Floats:
    return (curve[:-1] + curve[1:]) / 2


def captured(scores: Floats, amounts: Floats, weights: Floats, depths: Floats) -> Floats:
    """The share of all `amounts` in the highest-scored rows, for these shares of the rows."""
    places = np.unique(-scores, return_inverse=True)[1]
    rows, caught = (
        np.append(0, np.bincount(places, some).cumsum() / some.sum())
        for some in (weights, weights * amounts)
    )
    return np.interp(depths, rows, caught)


@dataclass(frozen=True)
class Band:
    lowest: float
    highest: float
    rows: int
    total: float  # of their labels, unweighted
    share: float  # of the weight
    predicted: float
    observed: float
    interval: tuple[float, float]  # of `observed`


def deciles(scores: Floats, labels: Floats, weights: Floats, *, binary: bool) -> list[Band]:
    """From the highest scores down."""
    edges = decile_edges(scores, weights)
    places, bands = np.searchsorted(edges, scores), []
    for place in reversed(range(len(edges) + 1)):
        rows = np.flatnonzero(places == place)
        if not (weight := weights[rows]).any():
            continue
        some, observed = scores[rows], mean(labels[rows], weight)
        if binary:
            interval = _wilson(observed.value, weight.sum() ** 2 / (weight @ weight))
        else:
            interval = Estimate(observed.value, observed.influence).interval
        share, predicted = weight.sum() / weights.sum(), float(np.average(some, weights=weight))
        extent = some.min(), some.max(), len(rows), labels[rows].sum()
        bands.append(Band(*extent, share, predicted, observed.value, interval))
    return bands


def _wilson(rate: float, rows: float) -> tuple[float, float]:
    middle = (rate * rows + _Z**2 / 2) / (rows + _Z**2)
    reach = _Z * np.sqrt(max(0, rate * (1 - rate)) * rows + _Z**2 / 4) / (rows + _Z**2)
    return max(0, middle - reach), min(1, middle + reach)
