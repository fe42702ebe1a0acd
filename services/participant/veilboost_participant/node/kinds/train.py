"""Trains under the policy, storing the share after every tree."""

from collections import Counter
from typing import Any

from veilboost_common.crypto.randomness import derive_key
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.errors import ProtocolError
from veilboost_common.node import ledger, metrics
from veilboost_common.node.aligned import aligned, cache_of
from veilboost_common.node.state import resource
from veilboost_common.training_options import MAX_DEPTH
from veilboost_common.wire.session_pb2 import TrainingTerms
from veilboost_common.wire.training_pb2 import TrainingPlan
from veilboost_participant.node.kinds.predict import align_for_scoring, check_columns
from veilboost_participant.node.session import Session, refusal
from veilboost_participant.share import Share
from veilboost_participant.training import Grant, serve_training

_VALIDATION = 1
_RELEASES = {"none": [], "alias": [ledger.FEATURE_ALIASES], "name": [ledger.FEATURE_NAMES]}


def run(session: Session) -> dict[str, Any]:
    terms = session.channel.receive(TrainingTerms)
    training = _Training(session)
    training.check(terms, session.most_rows())
    share = _starting_share(session, terms)
    for column in session.policy().monotone:
        session.snapshot.resolve(column)
    if validates := len(session.holdings) > _VALIDATION:
        _check_validation(session)
    session.accept(uses=[resource("model", session.job)], releases=training.releases)

    table = aligned(session.snapshot, session.align())
    training.rows = table.rows
    training.check(terms, table.rows)
    session.clear()
    validation: AlignedTable | None = align_for_scoring(session, _VALIDATION) if validates else None

    session.meter.begin("prepare")
    session.step("preparing")
    grant = Grant(training.begin, training.before_opening, training.release, training.monotone)
    cache = cache_of(session.snapshot)
    share = serve_training(session.channel, table, share, grant, cache, training.save, validation)
    training.store(share, complete=True)
    return {"rows": table.rows, "trees": len(share.trees)}


def _starting_share(session: Session, terms: TrainingTerms) -> Share:
    if not terms.first_tree:
        return Share(run=session.job)
    models = session.node.models
    source = session.job if models.of_job(session.job) else terms.continues
    return session.load(models, source, Share).model_copy(update={"run": session.job})


def _check_validation(session: Session) -> None:
    """Validating is scoring."""
    operations = session.policy(_VALIDATION).operations
    if "predict" not in operations:
        raise refusal("operations", ",".join(operations), "a validation set needs predict too")
    check_columns(session.holdings[_VALIDATION].snapshot, session.snapshot.features)
    rows = session.most_rows(_VALIDATION)
    session.check_budget("max_rows_scored_per_day", rows, rows, _VALIDATION)


class _Training:
    """What the engine calls back."""

    def __init__(self, session: Session) -> None:
        self._session, self.rows, self._planned, self._saved = session, 0, 0, 0
        policy = session.policy()
        self._release, self.monotone = policy.feature_release, policy.monotone
        chosen = _RELEASES[self._release] + [ledger.MONOTONE_SIDES] * bool(self.monotone)
        self.releases = [subject.name for subject in chosen]
        self._secret = session.node.home.credential("node").key

    def check(self, terms: TrainingTerms | TrainingPlan, rows: int) -> None:
        session, policy = self._session, self._session.policy()
        if terms.first_tree > terms.trees or not 1 <= terms.depth <= MAX_DEPTH:
            raise ProtocolError("the partner's training terms are outside the limits")
        if terms.trees > policy.max_trees:
            raise refusal("max_trees", policy.max_trees, f"the job may grow {terms.trees:,} trees")
        if terms.split_search == "open":
            self._check_open()
        session.check_enough_rows(self.rows or session.holdings[0].partner_ids)
        if terms.split_search == "open":
            # Two sums for the root and for one child of every split above the last level.
            sums = (terms.trees - terms.first_tree) << terms.depth
            session.check_budget("open_budget", sums, rows)

    def begin(self, plan: TrainingPlan) -> None:
        self.check(plan, self.rows)
        self._planned, self._saved = plan.trees, plan.first_tree
        subjects = ledger.training_subjects(plan.split_search, self.releases)
        self._session.enter(*subjects, rows=self.rows)

    def before_opening(self, sums: int) -> None:
        self._check_open()
        self._session.spend("open_budget", sums, self.rows)

    def release(self, feature: str) -> str:
        if self._release == "alias":
            # Keyed, so that an alias is the same in every model and says nothing of the name.
            digest = derive_key("feature alias", self._secret, self._session.partner.name, feature)
            return f"feature-{digest.hex()[:10]}"
        return feature if self._release == "name" else ""

    def save(self, share: Share) -> None:
        trees = len(share.trees)
        self.store(share, complete=False)
        metrics.TREES.inc(trees > self._saved)
        self._saved = trees
        self._session.step(f"{trees} of {self._planned} trees stored", trees, self._planned)

    def store(self, share: Share, *, complete: bool) -> None:
        session = self._session
        splits = Counter(rule.feature for tree in share.trees for rule in tree.values())
        summary = {
            "dataset": session.holdings[0].account.dataset,
            "rows": self.rows,
            "trees": len(share.trees),
            "splits": splits,
            "released_as": {name: known for name in splits if (known := self.release(name))},
        }
        owner = session.partner.name
        session.node.models.put(
            session.job, session.job, share, summary, complete=complete, owner=owner
        )

    def _check_open(self) -> None:
        if not self._session.policy().allow_open:
            raise refusal("allow_open", "false", "--split-search open would show per-bin sums")
