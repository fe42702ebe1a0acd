"""What every kind of model's account of its performance is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from veilboost_common.arrays import Floats
from veilboost_initiator.report.charts import Chart, Shape, axis, share_axis
from veilboost_initiator.report.statistics import Band, Estimate, captured

DEPTHS = np.linspace(0, 1, 201)


@dataclass(frozen=True)
class Contender:
    """The model, or its baseline."""

    label: str
    tone: str
    shape: Shape
    margins: Floats
    scores: Floats


@dataclass(frozen=True)
class Metric:
    name: str
    meaning: str
    model: Estimate
    baseline: Estimate | None = None
    higher_is_better: bool = field(default=True, kw_only=True)

    @property
    def change(self) -> Estimate | None:
        return self.model - self.baseline if self.baseline else None

    @property
    def finding(self) -> str:
        """Whether the interval of the change lies to one side of zero."""
        low, high = self.change.interval if self.change else (0, 0)
        if low <= 0 <= high:
            return "unclear"
        return "better" if (low > 0) == self.higher_is_better else "worse"

    def position(self, value: float) -> float:
        """In percent, along a scale that holds both intervals."""
        ends = [*self.model.interval, *(self.baseline or self.model).interval]
        return round(4 + 92 * (value - min(ends)) / (max(ends) - min(ends) or 1), 1)

    def figures(self) -> dict[str, Any]:
        estimates = {"model": self.model, "baseline": self.baseline, "change": self.change}
        return {
            name: dict(
                zip(("value", "low", "high"), map(float, (one.value, *one.interval)), strict=True)
            )
            for name, one in estimates.items()
            if one
        }


@dataclass(frozen=True)
class Performance:
    """The first three metrics lead the page."""

    metrics: dict[str, Metric]
    charts: list[Chart]
    tables: dict[str, Any]
    # The highest-scored tenth's share of the events or of the total, for each contender.
    top_tenth: Sequence[float] = ()


def each(contenders: Sequence[Contender], figure: Callable[[Floats], Estimate]) -> list[Estimate]:
    return [figure(contender.scores) for contender in contenders]


def gains(
    contenders: Sequence[Contender], amounts: Floats, weights: Floats, what: str
) -> tuple[Chart, list[Floats]]:
    """The chart, and each contender's curve at DEPTHS."""
    curves = [captured(one.scores[0], amounts, weights, DEPTHS) for one in contenders]
    chart = Chart(
        "Cumulative gains",
        f"The share of {what} found by taking rows from the highest score down.",
        share_axis("Share of rows"),
        share_axis(f"Share of {what}"),
    )
    chart.guide([0, 1], [0, 1], "Chance")
    for one, curve in zip(contenders, curves, strict=True):
        chart.line(DEPTHS, curve, one.tone, one.label, one.shape)
    return chart, curves


def calibration(
    title: str, bands: Sequence[Band], predicted: str, observed: str, *, percent: bool
) -> Chart:
    x, y = [band.predicted for band in bands], [band.observed for band in bands]
    lows, highs = zip(*(band.interval for band in bands), strict=True)
    across, up = (axis(name, x, lows, highs, percent=percent) for name in (predicted, observed))
    caption = "Deciles with 95% intervals. On the diagonal, scores come true."
    chart = Chart(title, caption, across, up)
    chart.guide([across.low, across.high], [across.low, across.high], "Perfect")
    chart.whiskers(x, lows, highs, "model")
    chart.line(x, y, "model", "Deciles", "dots")
    return chart


def distribution(
    title: str,
    caption: str,
    across: str,
    groups: Sequence[tuple[Floats, Floats, str, str]],
    *,
    percent: bool,
) -> Chart:
    """Values, weights, a tone and a label for each group. The end bars hold the far tails."""
    ends = [np.quantile(values, [0.002, 0.998]) for values, *_ in groups]
    x = axis(across, *ends, percent=percent)
    edges = np.linspace(x.low, x.high, 31)
    heights = [
        np.histogram(values.clip(x.low, x.high), edges, weights=weights / weights.sum())[0]
        for values, weights, *_ in groups
    ]
    chart = Chart(title, caption, x, axis("Share of the group", 0, *heights, percent=True))
    for shares, (*_, tone, label) in zip(heights, groups, strict=True):
        chart.histogram(edges, shares, tone, label)
    return chart
