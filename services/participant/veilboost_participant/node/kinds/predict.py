"""Tells the initiator, obliviously, which side each of its rows takes at this node's splits."""

from collections.abc import Iterable
from typing import Any

from veilboost_common.data.aligned import AlignedTable
from veilboost_common.datasets.snapshot import Snapshot
from veilboost_common.node.aligned import aligned
from veilboost_common.node.sentinels import check_sentinels
from veilboost_common.node.state import Node, resource
from veilboost_common.protocols.scoring import OwnSplits
from veilboost_common.wire.session_pb2 import ScoringTerms
from veilboost_participant.node.session import Session
from veilboost_participant.scoring import ScoringSession
from veilboost_participant.share import Share


def run(session: Session) -> dict[str, Any]:
    terms = session.channel.receive(ScoringTerms)
    session.check_budget("max_rows_scored_per_day", session.most_rows(), session.most_rows())
    share = session.load(session.node.models, terms.model, Share)
    OwnSplits(share.trees).rules.bind(session.snapshot)  # refuses a column that cannot be read
    used = sorted({rule.feature for tree in share.trees for rule in tree.values()})
    check_sentinels(session.snapshot, used, _missing_in_training(session.node, terms.model))
    session.accept(uses=[resource("model", terms.model)])
    table = align_for_scoring(session)
    session.meter.begin("score")
    session.step("scoring")
    ScoringSession(session.channel, share).serve(table)
    return {"rows": table.rows, "model": terms.model}


def _missing_in_training(node: Node, model: str) -> list[str]:
    dataset = node.models.get(model).summary["dataset"]
    return node.datasets.open(dataset).info.missing if dataset in node.datasets.names() else []


def check_columns(snapshot: Snapshot, columns: Iterable[str]) -> None:
    for column in columns:
        snapshot.resolve(column)


def align_for_scoring(session: Session, pairing: int = 0) -> AlignedTable:
    rows = session.align(pairing, may_be_none=pairing == 0)  # unlike a validation set
    session.spend("max_rows_scored_per_day", len(rows), len(rows), pairing)
    session.clear()
    return aligned(session.holdings[pairing].snapshot, rows)
