"""Scores a data set with a stored model."""

from typing import Any

import numpy as np
import polars as pl

from veilboost_common.arrays import Floats, Integers
from veilboost_common.errors import InputError
from veilboost_common.node import ledger
from veilboost_common.node.aligned import aligned
from veilboost_common.node.records import Job
from veilboost_common.node.state import Node, resource
from veilboost_common.wire.session_pb2 import ScoringTerms
from veilboost_initiator.model import Model
from veilboost_initiator.node.parameters import PredictParameters
from veilboost_initiator.node.run import Kind, Plan, Run
from veilboost_initiator.scoring import ScoringSession


def finished_model(node: Node, name: str) -> Model:
    label = node.models.get(name)
    if not label.complete:
        raise InputError(f"the model {name} is not finished; see `veilboost jobs show {label.job}`")
    return node.models.load(label.job, Model)


def plan(node: Node, job: Job, parameters: PredictParameters) -> Plan:
    model, snapshot = finished_model(node, parameters.model), node.datasets.open(job.dataset)
    if {partner.name for partner in job.partners} != set(model.partners):
        needed = " ".join(f"--with {name}:DATASET" for name in model.partners) or "no --with"
        raise InputError(f"the model {parameters.model} takes {needed}")
    used = {rule.feature for tree in model.trees for rule in tree.own_rules().values()}
    for column in filter(None, [*sorted(used), model.options.base_margin]):
        snapshot.resolve(column)
    return Plan(uses=[resource("model", parameters.model)])


def run(run: Run, parameters: PredictParameters) -> dict[str, Any]:
    model, snapshot = finished_model(run.node, parameters.model), run.dataset()
    run.connect(lambda _: ScoringTerms(model=model.run))
    rows = run.align()
    run.meter.begin("score")
    run.step("scoring")
    for link in run.links:
        run.enter(link, ledger.SCORED_ROWS, rows=len(rows), amount=len(rows))
    channels = {link.name: link.channel for link in run.links}
    session = ScoringSession(model, [channels[name] for name in model.partners])
    scores = session.scores(aligned(snapshot, rows))
    run.finish()
    run.keep_output(_score_table(model, snapshot.given_ids(), rows, scores))
    return {"rows": snapshot.rows, "scored": len(rows), "unmatched": snapshot.rows - len(rows)}


def _score_table(model: Model, ids: pl.DataFrame, rows: Integers, scores: Floats) -> pl.DataFrame:
    """A row for each input row, in its order."""
    names = [f"score_{name}" for name in model.task.classes or ()] if len(scores) > 1 else ["score"]
    spread = np.full((len(scores), len(ids)), np.nan)
    spread[:, rows] = scores
    table = pl.DataFrame(dict(zip(names, spread, strict=True)), nan_to_null=True).with_columns(
        status=pl.when(pl.nth(0).is_null()).then(pl.lit("unmatched")).otherwise(pl.lit("ok"))
    )
    return ids.rename(lambda name: f"id_{name}" if name in table else name).hstack(table)


KIND = Kind(PredictParameters, plan, run)
