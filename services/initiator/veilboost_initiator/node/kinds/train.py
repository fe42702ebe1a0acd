"""Trains a model, storing a checkpoint after every round."""

from functools import partial
from typing import Any

from google.protobuf.message import Message

from veilboost_common.datasets.snapshot import Snapshot
from veilboost_common.errors import InputError
from veilboost_common.node import ledger, metrics
from veilboost_common.node.aligned import aligned, cache_of
from veilboost_common.node.columns import check_columns
from veilboost_common.node.records import Job, to_fields
from veilboost_common.node.state import Node, resource
from veilboost_common.protocols.counting import sums_opened
from veilboost_common.wire.session_pb2 import TrainingTerms
from veilboost_common.wire.training_pb2 import TrainingPlan, TrainingStep
from veilboost_initiator.labels import choose_task, read_labels
from veilboost_initiator.model import Model
from veilboost_initiator.node.evidence import keep_training
from veilboost_initiator.node.kinds.predict import finished_model
from veilboost_initiator.node.kinds.screen import selection_for
from veilboost_initiator.node.parameters import TrainParameters
from veilboost_initiator.node.run import Kind, Link, Pair, Plan, Run
from veilboost_initiator.report.evidence import sweep_evidence
from veilboost_initiator.rounds import Examples
from veilboost_initiator.training import new_model, plan_for, train


def plan(node: Node, job: Job, parameters: TrainParameters) -> Plan:
    snapshot, options = node.datasets.open(job.dataset), parameters.options
    if not (job.partners or snapshot.features):
        raise InputError(f"the data set {job.dataset} has no features, and there is no partner")
    model = _new_model(node, job, parameters)
    _, features = selection_for(node, job, parameters.selection)
    if parameters.baseline and not job.partners:
        raise InputError("--baseline needs a partner to do without: give --with")
    for name in parameters.validation_with.keys() - set(model.partners):
        raise InputError(f"--validation-with names {name}, which is not among --with")
    if parameters.validation:
        held = node.datasets.open(parameters.validation)
        if held.info.label is None:
            raise InputError(f"the validation data set {parameters.validation} has no label")
        check_columns(held, features, snapshot.info.missing)
    used = {"model": options.continue_from, "selection": parameters.selection}
    return Plan(
        datasets=[parameters.validation] if parameters.validation else [],
        uses=[resource(kind, name) for kind, name in used.items() if name],
        product=("model", parameters.model),
        replace=parameters.replace,
        features=len(features),
    )


def run(run: Run, parameters: TrainParameters) -> dict[str, Any]:
    job, models, snapshot = run.job, run.node.models, run.dataset()
    if resuming := models.of_job(job.id) is not None:
        model = models.load(job.id, Model)
    else:
        model = _new_model(run.node, job, parameters)
    selection, features = selection_for(run.node, job, parameters.selection)
    if selection != model.selection:
        raise InputError("the selection has been replaced since the job began; use --replace")
    _connect(run, parameters, model, resuming)
    examples = _align(run, 0, snapshot, model, features)
    rows, validation = examples.table.rows, None
    if held := parameters.validation:
        validation = _align(run, 1, run.dataset(held), model, features)
        for link in run.links:
            scored = validation.table.rows
            run.enter(link, ledger.SCORED_ROWS, rows=scored, amount=scored, own=held)
    for link in run.links:
        run.enter(link, *ledger.training_subjects(plan_for(model), link.releases), rows=rows)
        if model.options.split_search == "open":
            link.channel.observer = partial(_enter_opened_sums, run, link, rows, plan_for(model))

    def store(complete: bool) -> dict[str, Any]:
        summary = _summary(model, rows) | {"dataset": job.dataset, "id": snapshot.info.id}
        if snapshot.info.missing:
            summary["missing"] = snapshot.info.missing
        models.put(job.id, parameters.model, model, summary, complete=complete, growing="rounds")
        return summary

    def announce_round() -> None:
        done, total = len(model.rounds) - model.inherited_rounds, model.planned_rounds
        run.step("finishing" if model.stopped else f"tree {done + 1} of {total}", done, total)

    def on_prepared() -> None:
        run.meter.begin("trees")
        announce_round()

    def on_round(_: Model) -> None:
        store(complete=False)
        metrics.TREES.inc(len(model.rounds[-1].trees))
        announce_round()

    run.meter.begin("prepare")
    run.step("preparing")
    cache = cache_of(snapshot)
    fit = train(model, examples, run.channels, cache, validation, on_prepared, on_round)
    run.finish()
    keep_training(run, parameters, model, fit, examples, validation)
    summary = store(complete=True)
    sweep_evidence(run.node)
    del summary["options"], summary["id"]
    return summary | {"model": parameters.model, "unmatched": snapshot.rows - rows}


def _new_model(node: Node, job: Job, parameters: TrainParameters) -> Model:
    snapshot, options = node.datasets.open(job.dataset), parameters.options
    selection, features = selection_for(node, job, parameters.selection)

    def feature(name: str, flag: str) -> str:
        column = snapshot.resolve(name)
        if snapshot.features.get(column) not in ("number", "date"):
            raise InputError(f"{flag} needs a feature of numbers, and {column!r} is not one")
        return column

    # The model keeps the columns' own names, however the user spelt them.
    given = options.monotone_constraints
    signs = {feature(name, "--monotone-constraints"): given[name] for name in given}
    resolved = {
        "weight": options.weight and feature(options.weight, "--weight"),
        "base_margin": options.base_margin and feature(options.base_margin, "--base-margin"),
        "monotone_constraints": {name: signs[name] for name in signs if name in features},
    }
    options = options.model_copy(update=resolved)
    earlier = finished_model(node, options.continue_from) if options.continue_from else None
    if earlier and options.objective is None:
        options = options.model_copy(update={"objective": earlier.task.objective})
    partners = [partner.name for partner in job.partners]
    model = new_model(job.id, options, choose_task(snapshot, options), partners, earlier)
    model.selection = selection
    return model


def _connect(run: Run, parameters: TrainParameters, model: Model, resuming: bool) -> None:
    planned, base = plan_for(model), None if resuming else model.options.continue_from
    terms = TrainingTerms(
        first_tree=planned.first_tree,
        trees=planned.trees,
        depth=planned.depth,
        split_search=planned.split_search,
        counts_per_node=planned.counts_per_node,
        multiway=planned.multiway,
        nodes=planned.nodes,
        continues=run.node.models.get(base).job if base else "",
        selection=model.selection,
    )
    theirs = [parameters.validation_with.get(p.name, p.dataset) for p in run.job.partners]
    also = [Pair(parameters.validation, theirs)] if parameters.validation else []
    run.connect(lambda _: terms, also=also, resuming=resuming)


def _align(
    run: Run, pairing: int, snapshot: Snapshot, model: Model, features: tuple[str, ...]
) -> Examples:
    rows = run.align(pairing)
    table = aligned(snapshot, rows, features, run.runner)
    return Examples(table, read_labels(snapshot, rows, model.task))


def _enter_opened_sums(
    run: Run, link: Link, rows: int, planned: TrainingPlan, message: Message
) -> None:
    """Asking for a level opens its sums."""
    if isinstance(message, TrainingStep) and message.HasField("level"):
        run.enter(link, ledger.OPENED_SUMS, rows=rows, amount=sums_opened(planned, message.level))


def _summary(model: Model, rows: int) -> dict[str, Any]:
    classes, last = model.task.classes, model.rounds[-1]
    return {
        "rows": rows,
        "trees": len(model.rounds) * model.task.outputs,
        "rounds": len(model.rounds),
        "stopped": model.stopped,
        "objective": model.task.objective,
        "classes": classes,
        "positive": classes[1] if classes and len(classes) == 2 else None,
        "partners": model.partners,
        "metrics": {f"train_{name}": value for name, value in last.train.items()}
        | {f"validation_{name}": value for name, value in last.validation.items()},
        "options": to_fields(model.options),
    }


KIND = Kind(TrainParameters, plan, run)
