"""Picks and groups the ledger's entries for a report."""

from collections.abc import Collection, Iterable
from typing import Any

from veilboost_common.node import online
from veilboost_common.node.ledger import Ledger
from veilboost_common.node.records import Disclosure


def concerning(
    ledger: Ledger, jobs: Collection[str | None], partners: Collection[str], since: str
) -> list[Disclosure]:
    """Those of the jobs. Online calls are not entered by model, so all since its training count."""

    def is_call(entry: Disclosure) -> bool:
        with_partner = entry.sender in partners or entry.recipient in partners
        return entry.operation == online.OPERATION and with_partner and entry.time >= since

    return [entry for entry in ledger.entries() if entry.job in jobs or is_call(entry)]


def grouped(entries: Iterable[Disclosure]) -> dict[tuple[str, str], list[dict[str, Any]]]:
    """From each sender and recipient to a line for each subject, however many jobs repeat it."""
    directions: dict[tuple[str, str], dict[str, dict[str, Any]]] = {}
    for entry in entries:
        lines = directions.setdefault((entry.sender, entry.recipient), {})
        blank = {"detail": entry.detail, "jobs": {}, "amount": 0}
        line = lines.setdefault(entry.detail, blank)
        line["jobs"].setdefault(entry.operation, set()).add(entry.job)
        line["amount"] += entry.amount
    return {direction: list(lines.values()) for direction, lines in directions.items()}
