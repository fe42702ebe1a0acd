"""The initiator's answers to its operator."""

import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.errors import InputError, PartnerUnreachable
from veilboost_common.node.exports import export_share
from veilboost_common.node.failures import PARTNER_TRAILER, NodeDown
from veilboost_common.node.operator import Operator
from veilboost_common.node.records import Partner, plain, to_fields
from veilboost_common.node.state import Node
from veilboost_common.node.transport import PIECE_BYTES
from veilboost_common.node.validation import validated
from veilboost_common.wire import operator_pb2 as pb

if TYPE_CHECKING:
    from veilboost_initiator.node.online.scorer import Scorer
    from veilboost_initiator.node.queue import Queue


def output_path(node: Node, job: str) -> Path:
    return node.home.directory("outputs") / f"{job}.parquet"


class InitiatorOperator(Operator):
    def __init__(
        self, node: Node, queue: "Queue | None" = None, scorer: "Scorer | None" = None
    ) -> None:
        super().__init__(node)
        self._queue, self._scorer = queue, scorer

    def check_addition(self, options: DatasetOptions, allow: list[str]) -> None:
        if allow:
            raise InputError("--allow is for a participant: no partner starts jobs on this node")

    def allow(self, dataset: str, partners: list[str]) -> None:
        """There are never any."""

    def allowed(self, dataset: str) -> list[str]:
        return []

    def interrupt(self, job: str) -> bool:
        return self._queue is not None and self._queue.cancel(job)

    def SubmitJob(self, request: pb.SubmitJobRequest, context: Any) -> pb.SubmitJobResponse:
        job = self._serving_queue().submit(
            request.kind,
            request.dataset,
            [validated(Partner, plain(partner), file="--with") for partner in request.partners],
            plain(request.parameters),
            request.request_id,
        )
        return pb.SubmitJobResponse(job=to_fields(job))

    def ResumeJob(self, request: pb.ResumeJobRequest, context: Any) -> pb.ResumeJobResponse:
        return pb.ResumeJobResponse(job=to_fields(self._serving_queue().resume(request.id)))

    def Score(self, request: pb.ScoreRequest, context: Any) -> pb.ScoreResponse:
        if self._scorer is None:
            raise self._not_serving()
        try:
            return self._scorer.score(request, context.is_active)
        except PartnerUnreachable:
            context.set_trailing_metadata([PARTNER_TRAILER])
            raise

    def ReadOutput(
        self, request: pb.ReadOutputRequest, context: Any
    ) -> Iterator[pb.ReadOutputResponse]:
        job = self.node.jobs.get(request.id)
        path = output_path(self.node, job.id)
        if job.state != "done":
            raise InputError(f"job {job.id} is {job.state}, so it has no output")
        if not path.is_file():
            raise InputError(f"job {job.id} produced no table, or it has expired")
        with path.open("rb") as file:
            for piece in iter(partial(file.read, PIECE_BYTES), b""):
                yield pb.ReadOutputResponse(parquet=piece)

    def ReadRanking(
        self, request: pb.ReadRankingRequest, context: Any
    ) -> Iterator[pb.ReadRankingResponse]:
        # Imported here so that the operator's other calls need not load the engine.
        from veilboost_initiator.selection import stored_selection

        file = io.BytesIO()
        stored_selection(self.node, request.selection).table().write_parquet(file)
        file.seek(0)
        for piece in iter(partial(file.read, PIECE_BYTES), b""):
            yield pb.ReadRankingResponse(parquet=piece)

    def GetReport(self, request: pb.GetReportRequest, context: Any) -> pb.GetReportResponse:
        from veilboost_initiator.node.reporting import model_report

        return pb.GetReportResponse(**to_fields(model_report(self.node, request.model)))

    def DeleteModel(self, request: pb.DeleteModelRequest, context: Any) -> pb.DeleteModelResponse:
        from veilboost_initiator.report.evidence import sweep_evidence

        response = super().DeleteModel(request, context)
        sweep_evidence(self.node)
        return response

    def PrintTree(self, request: pb.PrintTreeRequest, context: Any) -> pb.PrintTreeResponse:
        from veilboost_initiator.node.kinds.predict import finished_model
        from veilboost_initiator.printing import print_tree

        model = finished_model(self.node, request.model)
        return pb.PrintTreeResponse(text=print_tree(model, request.tree))

    def ExportShare(self, request: pb.ExportShareRequest, context: Any) -> pb.ExportShareResponse:
        from veilboost_initiator.node.kinds.predict import finished_model
        from veilboost_initiator.xgboost_format import check_expressible

        check_expressible(model := finished_model(self.node, request.model))
        return pb.ExportShareResponse(json=export_share(self.node, request.model, model))

    def _serving_queue(self) -> "Queue":
        if self._queue is None:
            raise self._not_serving()
        return self._queue

    def _not_serving(self) -> NodeDown:
        home = self.node.home.path
        return NodeDown(f"the node is not serving; start it: veilboost serve --home {home}")
