"""Tells the initiator, obliviously, which side each of its rows takes at this node's splits."""

from typing import Any

from veilboost_common.data.aligned import AlignedTable
from veilboost_common.node.aligned import aligned
from veilboost_common.node.columns import check_columns
from veilboost_common.node.state import resource
from veilboost_common.protocols.scoring import OwnSplits
from veilboost_common.wire.session_pb2 import ScoringTerms
from veilboost_participant.node.session import Session
from veilboost_participant.scoring import ScoringSession
from veilboost_participant.share import Share


def run(session: Session) -> dict[str, Any]:
    terms = session.channel.receive(ScoringTerms)
    session.check_budget("max_rows_scored_per_day", session.most_rows(), session.most_rows())
    share = load_for_scoring(session, terms.model)
    session.accept(uses=[resource("model", terms.model)])
    table = align_for_scoring(session)
    session.meter.begin("score")
    session.step("scoring")
    ScoringSession(session.channel, share).serve(table)
    return {"rows": table.rows, "model": terms.model}


def load_for_scoring(session: Session, model: str) -> Share:
    """The whole table is checked now: a refusal of one row would tell something of its cells."""
    models = session.node.models
    share = session.load(models, model, Share)
    OwnSplits(share.trees).rules.bind(session.snapshot)
    used = sorted({rule.feature for tree in share.trees for rule in tree.values()})
    check_columns(session.snapshot, used, models.get(model).summary.get("missing", ()))
    return share


def align_for_scoring(session: Session, pairing: int = 0) -> AlignedTable:
    rows = session.align(pairing, may_be_none=pairing == 0)  # unlike a validation set
    session.spend("max_rows_scored_per_day", len(rows), len(rows), pairing)
    session.clear()
    return aligned(session.holdings[pairing].snapshot, rows)
