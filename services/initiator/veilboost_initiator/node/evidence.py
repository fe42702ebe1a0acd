"""Keeps what a model's report needs, as training and tests produce it."""

from dataclasses import replace

import numpy as np
import polars as pl

from veilboost_common.arrays import Floats
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.data.binning import single_precision
from veilboost_common.data.table import Kind
from veilboost_common.datasets.snapshot import Snapshot
from veilboost_common.errors import InputError
from veilboost_common.node.aligned import aligned, cache_of
from veilboost_common.node.state import Node
from veilboost_initiator.labels import read_labels
from veilboost_initiator.model import Model
from veilboost_initiator.node.parameters import TrainParameters
from veilboost_initiator.node.run import Run
from veilboost_initiator.objectives import objective_for
from veilboost_initiator.report.evidence import Origin, Sample, Use, evidence_of
from veilboost_initiator.rounds import Examples, read_weights
from veilboost_initiator.scoring import ScoringSession
from veilboost_initiator.stability import Stability, stability
from veilboost_initiator.training import Fit, new_model, train


def keep_training(
    run: Run,
    parameters: TrainParameters,
    model: Model,
    fit: Fit,
    examples: Examples,
    validation: Examples | None,
) -> None:
    """By default the baseline is trained only if there are held-out rows to compare it on."""
    run.meter.begin("report")
    evidence, snapshot = evidence_of(run.node, model.run), run.dataset()
    training = _sample(run, "training", run.job.dataset, model, examples, fit.margins)
    training, alone = replace(training, held_out=fit.held_out), None
    by_default = parameters.baseline is None and (validation or fit.held_out.any())
    if model.partners and (parameters.baseline or by_default):
        trained, alone = _train_alone(run, model, snapshot, examples, validation)
        evidence.save_baseline(trained)
    evidence.save(replace(training, baseline=alone.margins if alone else None))
    if (name := parameters.validation) and validation and fit.validation_margins is not None:
        sample = _sample(run, "validation", name, model, validation, fit.validation_margins)
        sample = replace(sample, baseline=alone.validation_margins if alone else None)
        if len((sample := _unseen(sample, run.dataset(name), training, snapshot)).rows):
            evidence.save(sample)


def check_test(node: Node, model: Model, dataset: str) -> None:
    snapshot, training = node.datasets.open(dataset), evidence_of(node, model.run).load("training")
    if snapshot.info.label is None:
        raise InputError(f"the test data set {dataset} has no label: add it again with --label")
    read_labels(snapshot, np.arange(snapshot.rows), model.task)
    read_weights(snapshot, model.options.weight)
    for column in training.origin.features if training else ():
        snapshot.resolve(column)  # for the baseline, and to know a training row again


def keep_test(run: Run, model: Model, table: AlignedTable, margins: Floats) -> None:
    """Trains the baseline if that has not been done, and if the training rows are still here."""
    run.meter.begin("report")
    evidence, dataset = evidence_of(run.node, model.run), run.job.dataset
    examples = Examples(table, read_labels(run.dataset(), table.picked, model.task))
    sample = _sample(run, "test", dataset, model, examples, margins)
    training, baseline = evidence.load("training"), evidence.baseline()
    if training and (source := _unchanged(run.node, training.origin)):
        sample = _unseen(sample, run.dataset(), training, source)
        if not len(sample.rows):
            raise InputError(f"the model was trained on every row of {dataset}, so it is no test")
        if model.partners and not baseline:
            features = tuple(training.origin.features)
            own = aligned(source, training.rows, features, run.runner)
            baseline, _ = _train_alone(run, model, source, Examples(own, training.labels), None)
            evidence.save_baseline(baseline)
    else:
        sample.origin.known_ids = None
    if baseline:
        alone = ScoringSession(baseline, []).margins(aligned(run.dataset(), sample.rows))
        sample = replace(sample, baseline=alone)
    evidence.save(sample)


def stability_of(node: Node, model: Model, scores: Floats) -> Stability | None:
    if (training := evidence_of(node, model.run).load("training")) is None:
        return None
    before = objective_for(model.task, model.options).scores(
        training.margins[:, ~training.held_out]
    )
    return stability(before, scores, model.task.classes)


def _sample(
    run: Run, use: Use, dataset: str, model: Model, examples: Examples, margins: Floats
) -> Sample:
    table, label = examples.table, run.dataset(dataset).info.label
    origin = Origin(
        use=use,
        dataset=dataset,
        snapshot=run.node.datasets.token(dataset),
        label=label.name if label else "",
        features=list(table.features),
    )
    weights, held_out = read_weights(table, model.options.weight), np.ones(table.rows, np.bool_)
    return Sample(origin, table.picked, examples.labels, weights, held_out, margins)


def _train_alone(
    run: Run, joint: Model, snapshot: Snapshot, examples: Examples, validation: Examples | None
) -> tuple[Model, Fit]:
    """The same rows and settings, and so the same held-out rows, with no partner."""
    rounds = joint.inherited_rounds + joint.planned_rounds
    changes: dict[str, object] = (
        {"continue_from": None, "trees": rounds} if joint.inherited_rounds else {}
    )
    if (
        not (validation or joint.options.validation_fraction)
        and joint.options.early_stopping_rounds
    ):
        changes |= {"early_stopping_rounds": None, "trees": len(joint.rounds)}
    model = new_model(joint.run, joint.options.model_copy(update=changes), joint.task, [])

    def on_round(_: Model) -> None:
        done, total = len(model.rounds), model.planned_rounds
        run.step(f"baseline, without partners: {done} of {total} trees", done, total)

    return model, train(model, examples, [], cache_of(snapshot), validation, on_round=on_round)


def _unchanged(node: Node, origin: Origin) -> Snapshot | None:
    datasets = node.datasets
    if origin.dataset in datasets.names() and datasets.token(origin.dataset) == origin.snapshot:
        return datasets.open(origin.dataset)
    return None


def _unseen(sample: Sample, snapshot: Snapshot, training: Sample, source: Snapshot) -> Sample:
    """Without the rows that have a training row's id, features and margins.

    An id alone proves nothing: a later period has the same customers, and row numbers start anew.
    """
    training = training.where(~training.held_out)
    places = pl.DataFrame({"id": source.ids().gather(training.rows)}).with_row_index()
    ids = pl.DataFrame({"id": snapshot.ids().gather(sample.rows)})
    found = ids.join(places, "id", "left", maintain_order="left")["index"]
    known, twins = found.is_not_null().to_numpy(), found.fill_null(0).to_numpy()
    repeated = known & (training.margins[:, twins] == sample.margins).all(0)
    for name in training.origin.features:
        if not repeated.any():
            break
        then, now = aligned(source, training.rows[twins]), aligned(snapshot, sample.rows)
        kind = source.features[name]
        repeated &= _cells(then, name, kind).eq_missing(_cells(now, name, kind)).to_numpy()
    counts = {"repeats": int(repeated.sum()), "known_ids": int((known & ~repeated).sum())}
    return replace(sample.where(~repeated), origin=sample.origin.model_copy(update=counts))


def _cells(table: AlignedTable, name: str, kind: Kind) -> pl.Series:
    if kind != "category":
        return pl.Series(single_precision(table.numbers(name)), nan_to_null=True)
    codes, levels = table.categories(name)
    return pl.Series([*levels, None], dtype=pl.String).gather(codes)
