"""How both nodes enter online calls in their ledgers: an hour's calls share their entries."""

from dataclasses import replace

from veilboost_common.node import ledger
from veilboost_common.node.ledger import Account, Ledger
from veilboost_common.node.records import now
from veilboost_common.node.state import Node

OPERATION = "score"


def enter_listing(book: Ledger, account: Account) -> None:
    book.enter(_this_hour(account), ledger.PARTICIPANT_SIZE)


def enter_calls(node: Node, account: Account, calls: int) -> None:
    """A call counts as a scored row even if its id is unmatched."""
    account = _this_hour(account)
    with node.store.transaction():
        node.ledger.enter(account, ledger.SHARED_IDS, ledger.COMMON_IDS, rows=1)
        node.ledger.enter(account, ledger.SCORED_ROWS, rows=1, amount=calls)


def _this_hour(account: Account) -> Account:
    """An entry counts against the daily quota until a day after its last call, so it must end."""
    return replace(account, job=f"online-{now().partition(':')[0]}")
