"""How well a model does after each round."""

import numpy as np

from veilboost_common.arrays import Floats
from veilboost_initiator.model import Task
from veilboost_initiator.objectives import Objective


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
        from sklearn.metrics import auc, roc_curve  # slow to import, and only validation needs it

        false_alarms, hits, _ = roc_curve(labels, scores[0], sample_weight=weights)
        metrics["auc"] = float(auc(false_alarms, hits))
        metrics["ks"] = float(np.abs(hits - false_alarms).max())
    return metrics
