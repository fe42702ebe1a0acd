"""The performance of a model of two classes."""

from collections.abc import Sequence

import numpy as np

from veilboost_common.arrays import Floats
from veilboost_initiator.objectives import Objective
from veilboost_initiator.report.charts import Chart, axis, counted_axis, share_axis
from veilboost_initiator.report.performance import (
    Contender,
    Metric,
    Performance,
    calibration,
    distribution,
    each,
    gains,
)
from veilboost_initiator.report.statistics import Ranking, deciles, mean


def assess(
    contenders: Sequence[Contender], labels: Floats, weights: Floats, objective: Objective
) -> Performance:
    events, scores = labels == 1, contenders[0].scores[0]
    rankings = [Ranking(one.scores[0], events, weights) for one in contenders]
    losses = [mean(objective.losses(one.margins, labels), weights) for one in contenders]
    briers = each(contenders, lambda chances: mean((chances[0] - labels) ** 2, weights))
    metrics = {
        "auc": Metric(
            "AUC", "Chance that an event outscores a non-event", *(r.auc for r in rankings)
        ),
        "ks": Metric("KS", "Widest gap between events and non-events", *(r.ks for r in rankings)),
        "gini": Metric(
            "Gini", "Ranking power: 0 is chance, 1 perfect", *(r.gini for r in rankings)
        ),
        "log_loss": Metric("Log loss", "", *losses, higher_is_better=False),
        "brier": Metric("Brier score", "", *briers, higher_is_better=False),
    }
    bands = deciles(scores, labels, weights, binary=True)
    gains_chart, curves = gains(contenders, labels, weights, "events")
    groups = [
        (scores[~events], weights[~events], "muted", "Non-events"),
        (scores[events], weights[events], "event", "Events"),
    ]
    spread = "The less the two overlap, the better the model separates them."
    charts = [
        _roc(contenders, rankings),
        _ks(rankings[0]),
        gains_chart,
        _lift(contenders, curves),
        calibration("Calibration", bands, "Mean score", "Observed event rate", percent=True),
        distribution("Score distribution", spread, "Score", groups, percent=True),
    ]
    tables = {"deciles": bands, "mean": np.average(labels, weights=weights)}
    return Performance(metrics, charts, tables, [curve[20] for curve in curves])


def roc_frame(title: str) -> Chart:
    chart = Chart(
        title,
        "Events caught against false alarms, at every cut-off. Higher is better.",
        share_axis("False positive rate"),
        share_axis("True positive rate"),
    )
    chart.guide([0, 1], [0, 1])
    return chart


def _roc(contenders: Sequence[Contender], rankings: Sequence[Ranking]) -> Chart:
    chart = roc_frame("ROC curve")
    for one, ranking in zip(contenders, rankings, strict=True):
        label = f"{one.label} ({ranking.auc.value:.3f})"
        chart.line(ranking.false_alarms, ranking.hits, one.tone, label, one.shape)
    return chart


def _ks(ranking: Ranking) -> Chart:
    at, depth = ranking.widest, ranking.depth
    chart = Chart(
        "KS curve",
        f"The gap is widest, at {ranking.ks.value:.3f}, after the highest-scored "
        f"{depth[at]:.0%} of rows.",
        share_axis("Share of rows"),
        share_axis("Cumulative share"),
    )
    chart.line(depth, ranking.hits, "event", "Events")
    chart.line(depth, ranking.false_alarms, "muted", "Non-events")
    chart.line([depth[at]] * 2, [ranking.false_alarms[at], ranking.hits[at]], "model", "KS", "dots")
    return chart


def _lift(contenders: Sequence[Contender], curves: Sequence[Floats]) -> Chart:
    lifts = [10 * np.diff(curve[::20]) for curve in curves]
    chart = Chart(
        "Lift by decile",
        "Each tenth's event rate, as a multiple of the rate over all rows.",
        counted_axis("Decile, from the highest scores down", 10),
        axis("Lift", 0, *lifts),
    )
    chart.bars([(lift, one.tone, one.label) for one, lift in zip(contenders, lifts, strict=True)])
    chart.guide([0.5, 10.5], [1, 1])
    return chart
