"""Puts an initiator together."""

from veilboost_common.node.server import run_server
from veilboost_common.node.state import Node
from veilboost_initiator.node.online.scorer import Scorer
from veilboost_initiator.node.operator import InitiatorOperator
from veilboost_initiator.node.queue import Queue


def serve(node: Node) -> None:
    queue, scorer = Queue(node), Scorer(node)
    operator = InitiatorOperator(node, queue, scorer)
    run_server(node, {"operator.Operator": operator, "operator.Queue": operator}, queue)
    scorer.stop()
