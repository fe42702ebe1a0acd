"""Puts a participant together."""

from veilboost_common.node.server import run_server
from veilboost_common.node.state import Node
from veilboost_participant.node.operator import ParticipantOperator
from veilboost_participant.node.peer import Peer


def serve(node: Node) -> None:
    peer = Peer(node)
    operator = ParticipantOperator(node, peer)
    services = {"operator.Operator": operator, "operator.Policies": operator, "peer.Peer": peer}
    run_server(node, services, peer)
