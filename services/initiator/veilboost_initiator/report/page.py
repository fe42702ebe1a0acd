"""Puts the report together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from veilboost_common.node.records import Disclosure, Report
from veilboost_common.pages.rendering import render
from veilboost_initiator.model import Model
from veilboost_initiator.objectives import objective_for
from veilboost_initiator.report import binary, charts, multiclass, regression
from veilboost_initiator.report.evidence import Sample
from veilboost_initiator.report.performance import Contender, Performance
from veilboost_initiator.report.structure import draw, importances, learning_curve
from veilboost_initiator.selection import Selection
from veilboost_initiator.stability import Stability

_DRAWN_TREES = 2


@dataclass(frozen=True)
class Batch:
    """A data set that the model has scored."""

    dataset: str
    time: str
    rows: int
    stability: Stability


@dataclass(frozen=True)
class Dossier:
    """Everything that the page is made from."""

    name: str
    node: str
    model: Model
    trained: str  # when
    result: dict[str, Any]  # the training job's
    sample: Sample | None
    baseline: Model | None = None
    training: Sample | None = None
    batches: Sequence[Batch] = ()  # the newest first
    disclosures: Sequence[Disclosure] = ()
    selection: Selection | None = None


def model_page(dossier: Dossier) -> Report:
    model, sample = dossier.model, dossier.sample
    alone = f"{dossier.node} alone"
    contenders = _contenders(model, sample, alone) if sample else []
    performance = _assess(model, sample, contenders) if sample else None
    parties = [dossier.node, *model.partners]
    by_party, by_feature = importances(model, parties)
    held_out = bool(sample and sample.held_out.any())
    compared = bool(performance) and len(contenders) > 1
    fitted = _on_training_rows(model, dossier.training) if held_out else None
    html = render(
        "veilboost_initiator.report",
        "model.html",
        **vars(dossier),
        contenders=contenders,
        held_out=held_out,
        compared=compared,
        performance=performance,
        fitted=fitted,
        smallest_class=_smallest_class(model, sample) if sample else None,
        parties=parties,
        by_party=by_party,
        by_feature=by_feature,
        learning=learning_curve(model, dossier.baseline, alone),
        drawn=[(tree, draw(tree)) for tree in model.trees[:_DRAWN_TREES]],
        drift=_drift(dossier.batches[0]) if dossier.batches else None,
        frame=charts,
    )
    metrics = performance.metrics if performance else {}
    figures = {
        "model": dossier.name,
        "held_out": held_out,
        "rows": len(sample.labels) if sample else 0,
        "metrics": {name: metric.figures() for name, metric in metrics.items()},
        "gain_share": {tally.name: tally.share for tally in by_party},
    }
    return Report(html=html, figures=figures)


def _contenders(model: Model, sample: Sample, alone: str) -> list[Contender]:
    scores = objective_for(model.task, model.options).scores
    label = "Joint model" if model.partners else "Model"
    contenders = [Contender(label, "model", "line", sample.margins, scores(sample.margins))]
    # On training rows the model with more columns would win by overfitting alone.
    if sample.baseline is not None and sample.held_out.any():
        margins = sample.baseline
        contenders.append(Contender(alone, "tone0", "dashed", margins, scores(margins)))
    return contenders


def _assess(model: Model, sample: Sample, contenders: list[Contender]) -> Performance | None:
    """None if the rows all have one label, as no figure then means anything."""
    labels, weights, classes = sample.labels, sample.weights, model.task.classes
    if not weights.any() or not np.ptp(labels[weights > 0]):
        return None
    given = contenders, labels, weights, objective_for(model.task, model.options)
    if classes and len(classes) > 2:
        return multiclass.assess(*given, classes)
    return binary.assess(*given) if classes else regression.assess(*given)


def _on_training_rows(model: Model, training: Sample | None) -> Performance | None:
    if training is None:
        return None
    sample = training.where(~training.held_out)
    return _assess(model, sample, _contenders(model, sample, ""))


def _smallest_class(model: Model, sample: Sample) -> int:
    """Its rows; for a quantity, all rows."""
    if not model.task.classes:
        return len(sample.labels)
    return int(np.unique(sample.labels, return_counts=True)[1].min())


def _drift(batch: Batch) -> charts.Chart:
    expected, actual = batch.stability.expected, batch.stability.actual
    chart = charts.Chart(
        "The latest batch against training",
        "The bands are the deciles of the training scores.",
        charts.counted_axis("Band, from the lowest scores up", len(expected)),
        charts.axis("Share of rows", 0, expected, actual, percent=True),
    )
    chart.bars([(expected, "muted", "Training"), (actual, "model", batch.dataset)])
    return chart
