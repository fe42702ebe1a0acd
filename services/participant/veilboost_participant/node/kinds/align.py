"""Finds the ids that all parties hold, and does nothing more."""

from typing import Any

from veilboost_participant.node.session import Session


def run(session: Session) -> dict[str, Any]:
    session.check_enough_rows(session.holdings[0].partner_ids)
    session.accept(features=0)
    rows = len(session.align())
    session.check_enough_rows(rows)
    session.clear()
    return {"rows": rows}
