"""Answers one `Score` call."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from google.protobuf.struct_pb2 import Struct

from veilboost_common.arrays import Floats
from veilboost_common.datasets.ids import normalise_id
from veilboost_common.datasets.names import listing, quote
from veilboost_common.datasets.rows import Cell, RowsTable
from veilboost_common.errors import InputError
from veilboost_common.node import metrics
from veilboost_common.node.failures import Cancelled
from veilboost_common.node.records import Partner, plain
from veilboost_common.node.state import Node
from veilboost_common.node.validation import validated
from veilboost_common.wire.operator_pb2 import Reason, ScoreRequest, ScoreResponse
from veilboost_initiator.model import Model
from veilboost_initiator.node.kinds.predict import check_scoring, finished_label
from veilboost_initiator.node.online.line import Sessions
from veilboost_initiator.node.online.pool import Pool
from veilboost_initiator.reasons import Reasons
from veilboost_initiator.score_options import ScoreOptions
from veilboost_initiator.scorecard import points
from veilboost_initiator.scoring import starting_margins


class Scorer:
    def __init__(self, node: Node) -> None:
        self._node, self._pool = node, Pool(node)

    def score(self, request: ScoreRequest, wanted: Callable[[], bool]) -> ScoreResponse:
        """`wanted` tells whether the caller is still waiting."""
        try:
            with metrics.ONLINE_SECONDS.time():
                response = self._score(request, wanted)
        except BaseException:
            metrics.ONLINE_CALLS.labels("failed").inc()
            raise
        metrics.ONLINE_CALLS.labels(response.status).inc()
        return response

    def stop(self) -> None:
        self._pool.stop()

    def _score(self, request: ScoreRequest, wanted: Callable[[], bool]) -> ScoreResponse:
        arrived = time.monotonic()
        label = finished_label(self._node, request.model)
        options = validated(ScoreOptions, plain(request.options))
        partners = [validated(Partner, plain(one), file="--with") for one in request.partners]
        if len(request.id) != len(key := label.summary["id"]):
            raise InputError(f"the model {label.name} needs one --id for each of {listing(key)}")
        id = normalise_id(request.id)
        table = RowsTable.of_row(_cells(request.values), label.summary.get("missing", ()))
        with self._pool.line(label.job, {one.name: one.dataset for one in partners}) as line:
            model = line.target.model
            # A call that cannot work should cost no quota, and tell the partners nothing.
            check_scoring(label.name, model, partners, options)
            line.target.own_rules.bind(table)
            starting_margins(model, table)
            if not wanted():
                raise Cancelled("the caller left before its turn")
            try:
                sessions = line.find(id, arrived)
                fields = _scored(sessions, table, options) if sessions else {"status": "unmatched"}
            except BaseException:
                line.close()  # its protocols have stopped midway
                raise
        return ScoreResponse(model_job=label.job, **fields)


def _cells(values: Struct) -> Mapping[str, Cell]:
    cells: dict[str, Cell] = {}
    for name, value in values.items():
        if not (value is None or isinstance(value, str | float | bool)):
            raise InputError(f"the value of {quote(name)} is not a number, a text or null")
        cells[name] = str(value) if isinstance(value, bool) else value
    return cells


def _scored(sessions: Sessions, table: RowsTable, options: ScoreOptions) -> dict[str, Any]:
    scoring, fields = sessions.scoring, {}
    if options.reasons:
        reasons = sessions.explainer.explain(table, options.reasons, options.reason_order)
        margins, fields = reasons.margins, _explained(reasons)
    else:
        margins = scoring.margins(table)
    scores = scoring.objective.scores(margins)
    if options.scale is not None:
        fields["points"] = points(scores[0], **options.scale)[0]
    return {"status": "ok", **_named(scoring.model, scores[:, 0]), **fields}


def _named(model: Model, scores: Floats) -> dict[str, Any]:
    if len(scores) == 1:
        return {"score": scores[0]}
    return {"scores": dict(zip(model.task.classes or (), scores, strict=True))}


def _explained(reasons: Reasons) -> dict[str, Any]:
    listed = zip(reasons.features[:, 0], reasons.contributions[:, 0], strict=True)
    return {
        "reasons": [
            Reason(feature=reasons.labels[feature], contribution=amount)
            for feature, amount in listed
            if feature >= 0
        ],
        "rest": reasons.rest[0],
        "margin": reasons.margin[0],
        "margin_of": reasons.classes[reasons.margins.argmax()] if reasons.classes else None,
    }
