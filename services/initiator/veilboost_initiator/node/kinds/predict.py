"""Scores a data set with a stored model."""

from typing import Any

import numpy as np
import polars as pl

from veilboost_common.arrays import Floats, Integers
from veilboost_common.errors import InputError
from veilboost_common.node import ledger, records
from veilboost_common.node.aligned import aligned
from veilboost_common.node.columns import check_columns
from veilboost_common.node.records import Job, Partner, to_fields
from veilboost_common.node.state import Node, resource
from veilboost_common.protocols.scoring import OwnSplits
from veilboost_common.wire.session_pb2 import ScoringTerms
from veilboost_initiator.model import Model
from veilboost_initiator.node.evidence import check_test, keep_test, stability_of
from veilboost_initiator.node.parameters import PredictParameters
from veilboost_initiator.node.run import Kind, Plan, Run
from veilboost_initiator.reasons import Explainer
from veilboost_initiator.score_options import ScoreOptions
from veilboost_initiator.scorecard import points
from veilboost_initiator.scoring import ScoringSession


def finished_label(node: Node, name: str) -> records.Model:
    label = node.models.get(name)
    if not label.complete:
        raise InputError(f"the model {name} is not finished; see `veilboost jobs show {label.job}`")
    return label


def finished_model(node: Node, name: str) -> Model:
    return node.models.load(finished_label(node, name).job, Model)


def check_scoring(name: str, model: Model, partners: list[Partner], options: ScoreOptions) -> None:
    if sorted(partner.name for partner in partners) != sorted(model.partners):
        needed = " ".join(f"--with {partner}:DATASET" for partner in model.partners) or "no --with"
        raise InputError(f"the model {name} takes {needed}")
    if options.scale is not None and len(model.task.classes or ()) != 2:
        raise InputError(f"points need a model of two classes, and {name} is not one")


def plan(node: Node, job: Job, parameters: PredictParameters) -> Plan:
    model, snapshot = finished_model(node, parameters.model), node.datasets.open(job.dataset)
    check_scoring(parameters.model, model, job.partners, parameters.options)
    used = {rule.feature for tree in model.trees for rule in tree.own_rules().values()}
    missing = node.models.get(parameters.model).summary.get("missing", ())
    check_columns(snapshot, filter(None, [*sorted(used), model.options.base_margin]), missing)
    if parameters.test:
        check_test(node, model, job.dataset)
    return Plan(uses=[resource("model", parameters.model)])


def run(run: Run, parameters: PredictParameters) -> dict[str, Any]:
    model, snapshot = finished_model(run.node, parameters.model), run.dataset()
    # A column that cannot be read should fail before any id is matched or quota spent.
    OwnSplits([tree.own_rules() for tree in model.trees]).rules.bind(snapshot)
    run.connect(lambda _: ScoringTerms(model=model.run))
    rows = run.align(may_be_none=not parameters.test)
    run.meter.begin("score")
    run.step("scoring")
    for link in run.links:
        run.enter(link, ledger.SCORED_ROWS, rows=len(rows), amount=len(rows))
    channels = {link.name: link.channel for link in run.links}
    session = ScoringSession(model, [channels[name] for name in model.partners])
    table, options, more = aligned(snapshot, rows), parameters.options, pl.DataFrame()
    if options.reasons:
        reasons = Explainer(session).explain(table, options.reasons, options.reason_order)
        margins, more = reasons.margins, reasons.columns()
    else:
        margins = session.margins(table)
    run.finish()
    scores = session.objective.scores(margins)
    if options.scale is not None:
        more = pl.DataFrame({"points": points(scores[0], **options.scale), **more.to_dict()})
    if parameters.test:
        keep_test(run, model, table, margins)
    run.keep_output(_score_table(model, snapshot.given_ids(), rows, scores, more))
    stability = stability_of(run.node, model, scores) if len(rows) else None
    return {
        "rows": snapshot.rows,
        "scored": len(rows),
        "unmatched": snapshot.rows - len(rows),
        "model_job": model.run,
        "stability": to_fields(stability) if stability else None,
    }


def _score_table(
    model: Model, ids: pl.DataFrame, rows: Integers, scores: Floats, more: pl.DataFrame
) -> pl.DataFrame:
    """A row for each input row, in its order. `more` has further columns for the scored rows."""
    names = [f"score_{name}" for name in model.task.classes or ()] if len(scores) > 1 else ["score"]
    spread = np.full((len(scores), len(ids)), np.nan)
    spread[:, rows] = scores
    table = pl.DataFrame(dict(zip(names, spread, strict=True)), nan_to_null=True).with_columns(
        status=pl.when(pl.nth(0).is_null()).then(pl.lit("unmatched")).otherwise(pl.lit("ok"))
    )
    places = pl.repeat(None, len(ids), dtype=pl.Int64, eager=True).scatter(
        rows, np.arange(len(rows))
    )
    table = table.hstack([column.gather(places) for column in more])
    return ids.rename(lambda name: f"id_{name}" if name in table else name).hstack(table)


KIND = Kind(PredictParameters, plan, run)
