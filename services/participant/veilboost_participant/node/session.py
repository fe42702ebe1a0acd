"""What a kind of job is given to work with at the participant, and the checks that all share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from veilboost_common.arrays import Integers
from veilboost_common.datasets.limits import MAX_COLUMNS, MAX_ROWS
from veilboost_common.datasets.snapshot import Snapshot
from veilboost_common.errors import PolicyRefusal, ProtocolError
from veilboost_common.node import ledger, online
from veilboost_common.node.capacity import Capacity, planned_bytes
from veilboost_common.node.failures import Busy, Mismatch, NotTrusted
from veilboost_common.node.identity import Card
from veilboost_common.node.meter import Meter
from veilboost_common.node.shelf import Body, Shelf
from veilboost_common.node.state import Node, resource
from veilboost_common.node.streams import AnsweredChannel
from veilboost_common.protocols.alignment import align_participant
from veilboost_common.wire.session_pb2 import Acceptance, Clearance, Opening, Pairing
from veilboost_participant.node.grants import Grants
from veilboost_participant.node.policy import Policy

Budget = Literal["open_budget", "screening_budget", "max_rows_scored_per_day"]
_SUBJECTS: dict[Budget, ledger.Subject] = {
    "open_budget": ledger.OPENED_SUMS,
    "screening_budget": ledger.SCREENING_SUMS,
    "max_rows_scored_per_day": ledger.SCORED_ROWS,
}


def refusal(setting: str, value: object, reason: str) -> PolicyRefusal:
    return PolicyRefusal(f"refused by the policy setting {setting} = {value}: {reason}")


@dataclass(frozen=True)
class Holding:
    """A data set that the partner may use in this session."""

    snapshot: Snapshot
    account: ledger.Account
    partner_ids: int


class Session:
    """A kind of job reads its terms, checks them, then calls accept() and align()."""

    def __init__(
        self,
        node: Node,
        capacity: Capacity,
        channel: AnsweredChannel,
        partner: Card,
        opening: Opening,
        meter: Meter,
    ) -> None:
        self.node, self.channel, self.partner, self.meter = node, channel, partner, meter
        self.job, self._opening = opening.job, opening
        self.runner = node.new_runner()
        self._capacity, self._grants = capacity, Grants(node)
        self.holdings = [self._hold(pairing) for pairing in opening.pairings]
        # The first pairing is the job's own data set.
        self.snapshot = self.holdings[0].snapshot
        self._tokens = [holding.snapshot.directory.name for holding in self.holdings]
        if opening.snapshots and list(opening.snapshots) != self._tokens:
            raise Mismatch(
                "the data set has been replaced since the job began; start anew with --replace"
            )

    def policy(self, pairing: int = 0) -> Policy:
        """As it is now: the operator may tighten it while the job runs."""
        return self._current_policy(self.holdings[pairing].account.dataset)

    def most_rows(self, pairing: int = 0) -> int:
        """The most common rows that alignment can find."""
        held = self.holdings[pairing]
        return min(held.partner_ids, held.snapshot.rows)

    def accept(
        self, *, uses: Sequence[str] = (), releases: Sequence[str] = (), features: int = MAX_COLUMNS
    ) -> None:
        """`uses` are further resources that must stay until the session ends, and `features` is
        the most that it holds in memory at once."""
        size = sum(
            planned_bytes(
                self.node.settings,
                held.snapshot.rows,
                held.partner_ids,
                min(len(held.snapshot.features), features),
            )
            for held in self.holdings
        )
        self._capacity.check(size)
        if not self._capacity.take(self.job, size):
            raise Busy("it is at its limit of max_jobs or memory_limit_gb; waiting for room")
        datasets = [resource("data set", held.account.dataset) for held in self.holdings]
        with self.node.store.transaction():
            self.node.jobs.remember(self.job, uses=[*datasets, *uses])
            for held in self.holdings:
                self.node.ledger.enter(held.account, ledger.INITIATOR_SIZE, ledger.PARTICIPANT_SIZE)
        sizes = [held.snapshot.rows for held in self.holdings]
        self.channel.send(Acceptance(ids=sizes, snapshots=self._tokens, releases=releases))

    def check_enough_rows(self, rows: int) -> None:
        """Call it with the partner's ids before accepting, and with the common rows after."""
        if rows < (least := self.policy().min_common_rows):
            raise refusal("min_common_rows", least, f"there are at most {rows:,} common rows")

    def align(self, pairing: int = 0, *, may_be_none: bool = False) -> Integers:
        """The common rows. Check them against the policy, then call clear()."""
        held = self.holdings[pairing]
        self.meter.begin("align")
        self.step("matching ids")
        # The partner has its answer before we know the count, and may leave without telling us.
        self.node.ledger.enter(held.account, ledger.SHARED_IDS)
        rows = align_participant(self.channel, held.snapshot.ids(), held.partner_ids)
        self.node.ledger.enter(held.account, ledger.COMMON_IDS, rows=len(rows))
        if not (len(rows) or may_be_none):
            raise Mismatch("the data sets have no ids in common")
        return rows

    def clear(self) -> None:
        self.channel.send(Clearance())

    def check_budget(self, budget: Budget, amount: int, rows: int, pairing: int = 0) -> None:
        """`rows` is the number of common rows or, before alignment, the most there can be."""
        held = self.holdings[pairing]
        limit = getattr(self.policy(pairing), budget)
        left = limit - self._grants.spent(held.account.dataset, self.partner.name)[budget]
        if budget == "max_rows_scored_per_day":
            need = f"the job may score {amount:,} rows"
        else:
            each = "bin" if budget == "open_budget" else "feature"
            left, need = left * rows, f"the job may open {amount:,} sums a {each} on {rows:,} rows"
        left = max(math.floor(left + 1e-6), 0)
        if amount > left:
            raise refusal(budget, limit, f"{need}, and {left:,} are left")

    def spend(self, budget: Budget, amount: int, rows: int, pairing: int = 0) -> None:
        """Call it before the disclosure. Sessions that run together cannot overspend."""
        with self.node.store.transaction():
            self.check_budget(budget, amount, rows, pairing)
            account = self.holdings[pairing].account
            self.node.ledger.enter(account, _SUBJECTS[budget], rows=rows, amount=amount)

    def load(self, shelf: Shelf, job: str, body: type[Body]) -> Body:
        """What one of this partner's jobs left."""
        self.check_held(shelf, job)
        return shelf.load(job, body)

    def check_held(self, shelf: Shelf, job: str) -> None:
        """Another partner's product looks as if it did not exist."""
        label = shelf.of_job(job)
        if label is None or label.owner != self.partner.name:
            raise Mismatch(
                f"it holds no part of this {shelf.kind}; its operator may have deleted it"
            )

    def enter(self, *subjects: ledger.Subject, rows: int, pairing: int = 0) -> None:
        self.node.ledger.enter(self.holdings[pairing].account, *subjects, rows=rows)

    def step(self, text: str, done: int = 0, total: int = 0) -> None:
        """Report progress, and end the session if the operator has withdrawn its consent."""
        if self.partner.certificate not in (card.certificate for card in self.node.home.partners()):
            raise NotTrusted("the node no longer trusts this certificate")
        for held in self.holdings:
            self._current_policy(held.account.dataset)
        self.node.jobs.progress(self.job, text, done, total)

    def _current_policy(self, dataset: str) -> Policy:
        policy, operation = self._grants.policy(dataset, self.partner.name), self._opening.operation
        if operation == online.OPERATION:
            operation = "predict"  # one consent and one quota cover both ways of scoring
        if policy is None:
            # The same words whether or not the data set exists.
            raise PolicyRefusal(
                f"refused by the policy setting allow: no data set {dataset} allows "
                f"{self.partner.name} (see `dataset add --allow` and `policy set`)"
            )
        if operation not in policy.operations:
            allowed = ",".join(policy.operations) or "none"
            raise refusal("operations", allowed, f"{operation} is not among them")
        return policy

    def _hold(self, pairing: Pairing) -> Holding:
        name, datasets = pairing.dataset, self.node.datasets
        policy = self._current_policy(name)
        if pairing.ids > policy.max_partner_ids:
            reason = f"the job brings {pairing.ids:,} ids"
            raise refusal("max_partner_ids", policy.max_partner_ids, reason)
        if not 0 < pairing.ids <= MAX_ROWS:
            raise ProtocolError("the opening announces a number of ids that cannot be")
        account = ledger.Account(
            self.job,
            self._opening.operation,
            name,
            datasets.population(name),
            self.partner.name,
            self.node.settings.name,
        )
        return Holding(datasets.open(name), account, pairing.ids)
