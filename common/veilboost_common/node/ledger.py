"""What each job disclosed, to whom and when. A participant's budgets are sums over it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from veilboost_common.node.records import Disclosure, now
from veilboost_common.node.settings import Role
from veilboost_common.node.store import Store
from veilboost_common.wire.training_pb2 import TrainingPlan


@dataclass(frozen=True)
class Subject:
    """A line of the disclosure table. Both nodes enter it, each in its own ledger."""

    name: str
    sender: Role
    detail: str


INITIATOR_SIZE = Subject("set_size", "initiator", "How many ids it holds")
PARTICIPANT_SIZE = Subject("set_size", "participant", "How many ids it holds")
SHARED_IDS = Subject("common_ids", "participant", "Which of the initiator's ids it holds too")
COMMON_IDS = Subject("common_ids", "initiator", "The ids that all parties hold")
TRAINING_TERMS = Subject("training_terms", "initiator", "The numbers of trees, levels and bins")
FEATURE_COUNT = Subject("feature_count", "participant", "How many features and candidates it has")
TREE_SHAPES = Subject(
    "tree_shapes", "initiator", "Each tree's shape, and which of the participant's splits won"
)
WINNING_SCORES = Subject(
    "winning_scores",
    "participant",
    "At each node, whether its best split won and, if so, its score",
)
OPENED_SUMS = Subject(
    "opened_sums", "participant", "Sums of gradients, or class counts, in its bins"
)
ROW_SIDES = Subject("row_sides", "participant", "The side each row takes at splits on its path")
SCORED_ROWS = Subject("scored_rows", "participant", "The sides that each scored row takes")
FEATURE_NAMES = Subject("feature_names", "participant", "The name of each split's feature")
FEATURE_ALIASES = Subject("feature_aliases", "participant", "An alias for each split's feature")
MONOTONE_SIDES = Subject(
    "monotone_sides", "participant", "For constrained splits, which side must not score lower"
)
BRANCHES = Subject(
    "branches", "participant", "Each split's number of branches, and which rows lack its value"
)
CLASS_COUNT = Subject("class_count", "initiator", "The number of classes, rounded up to even")
FEATURE_SAMPLING = Subject(
    "feature_sampling", "initiator", "The seed, and the shares of features that are drawn"
)
SCREENING_SUMS = Subject("screening_sums", "participant", "A few sums for each of its features")


def training_subjects(plan: TrainingPlan, releases: Collection[str]) -> list[Subject]:
    """`releases` names the participant's choices. Opened sums are entered as they are spent."""
    choices = (FEATURE_NAMES, FEATURE_ALIASES, MONOTONE_SIDES)
    chosen = [subject for subject in choices if subject.name in releases]
    chosen += [BRANCHES] * bool(plan.multiway) + [CLASS_COUNT] * bool(plan.counts_per_node)
    chosen += [FEATURE_SAMPLING] * plan.HasField("sampling")
    scores = [WINNING_SCORES] if plan.split_search == "sealed" else []
    return [TRAINING_TERMS, FEATURE_COUNT, TREE_SHAPES, *scores, ROW_SIDES, *chosen]


@dataclass(frozen=True)
class Account:
    """One job's dealings with one partner over one of this node's data sets."""

    job: str
    operation: str
    dataset: str
    # A digest of the data set's ids, by which spending follows a data set to another name.
    population: str
    initiator: str
    participant: str


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store

    def enter(self, account: Account, *subjects: Subject, rows: int = 0, amount: int = 0) -> None:
        """Call before the disclosure. A job's repeats share one entry, whose amount adds up."""
        with self._store.transaction():
            for subject in subjects:
                parties = [account.initiator, account.participant]
                self._store.execute(
                    "INSERT INTO ledger VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO "
                    "UPDATE SET amount = amount + excluded.amount, time = excluded.time",
                    now(),
                    account.job,
                    account.operation,
                    account.dataset,
                    account.population,
                    *(parties if subject.sender == "initiator" else reversed(parties)),
                    subject.name,
                    subject.detail,
                    rows,
                    amount,
                )

    def entries(self, job: str = "", partner: str = "", dataset: str = "") -> list[Disclosure]:
        rows = self._store.execute(
            "SELECT * FROM ledger WHERE ? IN ('', job) AND ? IN ('', sender, recipient) "
            "AND ? IN ('', dataset) ORDER BY rowid",
            job,
            partner,
            dataset,
        )
        return [Disclosure(**dict(row)) for row in rows]

    def sums_per_row(self, subject: Subject, partner: str, dataset: str, population: str) -> float:
        """Sums over few rows say more about each, so every job's are divided by its own rows."""
        return self._total("1.0 * amount / rows", subject, partner, dataset, population, "")

    def amount_in_a_day(self, subject: Subject, partner: str, dataset: str, population: str) -> int:
        since = (datetime.now(UTC) - timedelta(days=1)).isoformat()
        return int(self._total("amount", subject, partner, dataset, population, since))

    def _total(
        self, term: Literal["amount", "1.0 * amount / rows"], subject: Subject, *scope: str
    ) -> float:
        ((total,),) = self._store.execute(
            f"SELECT total({term}) FROM ledger WHERE subject = ? AND recipient = ? "
            "AND (dataset = ? OR population = ?) AND time >= ?",
            subject.name,
            *scope,
        )
        return float(total)
