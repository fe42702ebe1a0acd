"""The performance of a model of a quantity."""

from collections.abc import Sequence

import numpy as np

from veilboost_common.arrays import Floats
from veilboost_initiator.objectives import Objective
from veilboost_initiator.report.charts import Chart, axis, counted_axis
from veilboost_initiator.report.performance import (
    Contender,
    Metric,
    Performance,
    calibration,
    distribution,
    each,
    gains,
)
from veilboost_initiator.report.statistics import deciles, mean, r_squared, rmse

LOSS_NAMES = {"log_loss": "Log loss", "rmse": "RMSE", "huber": "Huber loss", "deviance": "Deviance"}


def assess(
    contenders: Sequence[Contender], labels: Floats, weights: Floats, objective: Objective
) -> Performance:
    metrics = {
        "rmse": Metric(
            "RMSE",
            "Root mean squared error: lower is better",
            *each(contenders, lambda scores: rmse(labels - scores[0], weights)),
            higher_is_better=False,
        ),
        "mae": Metric(
            "MAE",
            "Mean absolute error: lower is better",
            *each(contenders, lambda scores: mean(np.abs(labels - scores[0]), weights)),
            higher_is_better=False,
        ),
        "r2": Metric(
            "R²",
            "Share of the variance explained",
            *each(contenders, lambda scores: r_squared(labels - scores[0], labels, weights)),
        ),
    }
    if (name := objective.loss_name) not in metrics:
        losses = [mean(objective.losses(one.margins, labels), weights) for one in contenders]
        metrics[name] = Metric(LOSS_NAMES[name], "", *losses, higher_is_better=False)
    scores = contenders[0].scores[0]
    bands = deciles(scores, labels, weights, binary=False)
    errors = [(labels - one.scores[0], weights, one.tone, one.label) for one in contenders]
    spreads = [(labels, weights, "muted", "Actual"), (scores, weights, "model", "Predicted")]
    charts = [
        calibration("Actual against predicted", bands, "Predicted", "Actual", percent=False),
        distribution(
            "Residuals",
            "Narrower is better, and a centre away from zero is a bias.",
            "Actual less predicted",
            errors,
            percent=False,
        ),
        distribution(
            "Score distribution",
            "Predictions are means, so they spread less than the actual values.",
            "Value",
            spreads,
            percent=False,
        ),
        _errors_by_tenth(contenders, labels, weights),
    ]
    tables = {"deciles": bands}
    if labels.min() < 0:  # shares of a total mean nothing then
        return Performance(metrics, charts, tables)
    chart, curves = gains(contenders, labels, weights, "the total")
    return Performance(metrics, [*charts, chart], tables, [curve[20] for curve in curves])


def _errors_by_tenth(contenders: Sequence[Contender], labels: Floats, weights: Floats) -> Chart:
    scores = contenders[0].scores[0]
    heights = [
        [
            band.observed
            for band in deciles(scores, np.abs(labels - one.scores[0]), weights, binary=False)
        ]
        for one in contenders
    ]
    chart = Chart(
        "Error by decile",
        "Where the errors lie, in the deciles of this model's predictions.",
        counted_axis("Decile, from the highest predictions down", len(heights[0])),
        axis("Mean absolute error", 0, *heights),
    )
    chart.bars([(bars, one.tone, one.label) for one, bars in zip(contenders, heights, strict=True)])
    return chart
