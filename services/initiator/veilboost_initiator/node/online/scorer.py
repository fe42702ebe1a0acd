"""Answers one `Score` call."""

import time
from collections.abc import Callable, Mapping

from google.protobuf.struct_pb2 import Struct

from veilboost_common.datasets.ids import normalise_id
from veilboost_common.datasets.names import listing, quote
from veilboost_common.datasets.rows import Cell, RowsTable
from veilboost_common.errors import InputError
from veilboost_common.node import metrics
from veilboost_common.node.records import Partner, plain
from veilboost_common.node.state import Node
from veilboost_common.node.validation import validated
from veilboost_common.wire.operator_pb2 import ScoreRequest, ScoreResponse
from veilboost_initiator.node.kinds.predict import check_scoring, finished_label
from veilboost_initiator.node.online.calls import Call
from veilboost_initiator.node.online.pool import Pool
from veilboost_initiator.score_options import ScoreOptions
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
        target = self._pool.target(label.job, {one.name: one.dataset for one in partners})
        # A call that cannot work should cost no quota, tell the partners nothing and fail alone.
        check_scoring(label.name, target.model, partners, options)
        values, margins = target.own_rules.read(table), starting_margins(target.model, table)
        call = Call(id, table, values, margins, options, arrived, wanted)
        return ScoreResponse(model_job=label.job, **self._pool.answer(target, call))


def _cells(values: Struct) -> Mapping[str, Cell]:
    cells: dict[str, Cell] = {}
    for name, value in values.items():
        if not (value is None or isinstance(value, str | float | bool)):
            raise InputError(f"the value of {quote(name)} is not a number, a text or null")
        cells[name] = str(value) if isinstance(value, bool) else value
    return cells
