"""How well a model does after each round."""

import numpy as np

from veilboost_common.arrays import Floats
from veilboost_initiator.model import Task
from veilboost_initiator.objectives import Objective
from veilboost_initiator.report.statistics import Ranking


def evaluate(
    task: Task, objective: Objective, margins: Floats, labels: Floats, weights: Floats
) -> dict[str, float]:
    """The objective's own loss, and whichever of AUC, KS, RMSE and accuracy apply."""
    scores = objective.scores(margins)
    metrics = {objective.loss_name: objective.loss(margins, labels, weights)}
    if task.outputs > 1:
        return metrics | {
            "accuracy": float(np.average(scores.argmax(0) == labels, weights=weights))
        }
    metrics["rmse"] = float(np.average((scores[0] - labels) ** 2, weights=weights) ** 0.5)
    if task.classes and 0 < np.average(labels, weights=weights) < 1:
        ranking = Ranking(scores[0], labels == 1, weights)
        metrics |= {"auc": ranking.auc.value, "ks": ranking.ks.value}
    return metrics
