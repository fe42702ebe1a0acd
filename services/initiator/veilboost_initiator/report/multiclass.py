"""The performance of a model of three or more classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from veilboost_common.arrays import Floats
from veilboost_initiator.objectives import Objective
from veilboost_initiator.report.binary import roc_frame
from veilboost_initiator.report.performance import (
    Contender,
    Metric,
    Performance,
    calibration,
    distribution,
    each,
)
from veilboost_initiator.report.statistics import Ranking, average, deciles, mean

_CURVES = 6
_CONFUSED_CLASSES = 12


@dataclass(frozen=True)
class ClassFigures:
    name: str
    rows: int
    precision: float | None  # None if the class is never predicted
    recall: float | None  # None if it has no rows
    aucs: list[float]  # against the rest, for each contender


def assess(
    contenders: Sequence[Contender],
    labels: Floats,
    weights: Floats,
    objective: Objective,
    classes: Sequence[str],
) -> Performance:
    actual, scores, count = labels.astype(np.int64), contenders[0].scores, len(classes)
    predicted = scores.argmax(0)
    confusion = np.bincount(actual * count + predicted, weights, count**2).reshape(count, count)
    totals, claimed = confusion.sum(1), confusion.sum(0)
    by_size = [int(at) for at in np.argsort(-totals, kind="stable") if totals[at]]
    roc = roc_frame("ROC curves, each class against the rest")
    aucs = {}
    for rank, at in enumerate(by_size):
        rankings = [Ranking(one.scores[at], actual == at, weights) for one in contenders]
        aucs[at] = [ranking.auc for ranking in rankings]
        if rank < _CURVES:
            roc.line(rankings[0].false_alarms, rankings[0].hits, f"tone{rank}", classes[at])
    if len(by_size) > _CURVES:
        roc.caption += f" These are the {_CURVES} largest classes."

    accuracies = each(contenders, lambda some: mean(1.0 * (some.argmax(0) == actual), weights, 1))
    macro = [average(list(some)) for some in zip(*aucs.values(), strict=True)]
    losses = [mean(objective.losses(one.margins, labels), weights) for one in contenders]
    metrics = {
        # Accuracy must not lead: while one class dominates, a better model may not move it.
        "auc": Metric("AUC", "Mean over the classes, each against the rest", *macro),
        "accuracy": Metric("Accuracy", "Share of rows whose likeliest class is right", *accuracies),
        "log_loss": Metric(
            "Log loss",
            "Surprise at the true class: lower is better",
            *losses,
            higher_is_better=False,
        ),
    }
    confidence, right = scores.max(0), predicted == actual
    groups = [
        (confidence[rows], weights[rows], tone, label)
        for rows, tone, label in ((right, "model", "Right"), (~right, "event", "Wrong"))
        if weights[rows].any()
    ]
    bands = deciles(confidence, 1.0 * right, weights, binary=True)
    likeliest = "Probability of the likeliest class"
    spread = "A good model is less sure when it is wrong."
    charts = [
        roc,
        calibration("Calibration", bands, likeliest, "Share right", percent=True),
        distribution("Confidence", spread, likeliest, groups, percent=True),
    ]
    figures = [
        ClassFigures(
            name,
            int(np.count_nonzero(actual == at)),
            confusion[at, at] / claimed[at] if claimed[at] else None,
            confusion[at, at] / totals[at] if totals[at] else None,
            [auc.value for auc in aucs.get(at, ())],
        )
        for at, name in enumerate(classes)
    ]
    shown = sorted(by_size[:_CONFUSED_CLASSES])
    shares = {classes[at]: confusion[at, shown] / totals[at] for at in shown}
    return Performance(metrics, charts, {"classes": figures, "confusion": shares})
