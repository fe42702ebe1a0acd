"""The participant's answers to its operator."""

from typing import TYPE_CHECKING, Any

from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.errors import InputError
from veilboost_common.node.exports import export_share
from veilboost_common.node.names import check_name
from veilboost_common.node.operator import Operator
from veilboost_common.node.records import plain, to_fields
from veilboost_common.node.state import Node
from veilboost_common.wire import operator_pb2 as pb
from veilboost_participant.node.grants import Grants

if TYPE_CHECKING:
    from veilboost_participant.node.peer import Peer


class ParticipantOperator(Operator):
    def __init__(self, node: Node, peer: "Peer | None" = None) -> None:
        super().__init__(node)
        self._peer, self._grants = peer, Grants(node)

    def check_addition(self, options: DatasetOptions, allow: list[str]) -> None:
        if options.label is not None:
            raise InputError("--label is for an initiator; to leave a column out, use --exclude")
        for partner in allow:
            check_name(partner, "a partner")

    def allow(self, dataset: str, partners: list[str]) -> None:
        for partner in partners:
            self._grants.set(dataset, partner, {})

    def allowed(self, dataset: str) -> list[str]:
        return [grant.partner for grant in self._grants.matching(dataset)]

    def interrupt(self, job: str) -> bool:
        return self._peer is not None and self._peer.cancel(job)

    def GetReport(self, request: pb.GetReportRequest, context: Any) -> pb.GetReportResponse:
        from veilboost_participant.report import share_report

        return pb.GetReportResponse(**to_fields(share_report(self.node, request.model)))

    def ExportShare(self, request: pb.ExportShareRequest, context: Any) -> pb.ExportShareResponse:
        from veilboost_participant.share import Share

        share = self.node.models.load(self.node.models.get(request.model).job, Share)
        return pb.ExportShareResponse(json=export_share(self.node, request.model, share))

    def ListPolicies(
        self, request: pb.ListPoliciesRequest, context: Any
    ) -> pb.ListPoliciesResponse:
        if request.dataset:
            self.node.datasets.token(request.dataset)
        grants = self._grants.matching(request.dataset, request.partner)
        return pb.ListPoliciesResponse(grants=map(to_fields, grants))

    def SetPolicy(self, request: pb.SetPolicyRequest, context: Any) -> pb.SetPolicyResponse:
        self._grants.set(request.dataset, request.partner, plain(request.changes))
        (grant,) = self._grants.matching(request.dataset, request.partner)
        return pb.SetPolicyResponse(grant=to_fields(grant))

    def RevokePolicy(
        self, request: pb.RevokePolicyRequest, context: Any
    ) -> pb.RevokePolicyResponse:
        self._grants.revoke(request.dataset, request.partner)
        return pb.RevokePolicyResponse()
