"""Puts an initiator together."""

from veilboost_common.node.server import run_server
from veilboost_common.node.state import Node
from veilboost_initiator.node.operator import InitiatorOperator
from veilboost_initiator.node.queue import Queue


def serve(node: Node) -> None:
    queue = Queue(node)
    operator = InitiatorOperator(node, queue)
    run_server(node, {"operator.Operator": operator, "operator.Queue": operator}, queue)
