"""Trains under the policy, storing the share after every tree."""

from collections import Counter
from typing import Any

from veilboost_common.data.aligned import AlignedTable
from veilboost_common.errors import ProtocolError
from veilboost_common.node import ledger, metrics
from veilboost_common.node.aligned import aligned, cache_of
from veilboost_common.node.columns import check_columns
from veilboost_common.node.state import resource
from veilboost_common.protocols.counting import most_sums_opened
from veilboost_common.training_options import MAX_DEPTH
from veilboost_common.wire.session_pb2 import TrainingTerms
from veilboost_common.wire.training_pb2 import TrainingPlan
from veilboost_participant.node.kinds.predict import align_for_scoring
from veilboost_participant.node.kinds.screen import selected_features
from veilboost_participant.node.release import Release
from veilboost_participant.node.session import Session, refusal
from veilboost_participant.share import Share
from veilboost_participant.training import Grant, serve_training

_VALIDATION = 1


def run(session: Session) -> dict[str, Any]:
    terms = session.channel.receive(TrainingTerms)
    training = _Training(session)
    training.check(terms, session.most_rows())
    share = _starting_share(session, terms)
    features = selected_features(session, terms.selection)
    for column in session.policy().monotone:
        session.snapshot.resolve(column)
    if validates := len(session.holdings) > _VALIDATION:
        _check_validation(session, features)
    session.accept(
        uses=[resource("model", session.job)], releases=training.releases, features=len(features)
    )

    table = aligned(session.snapshot, session.align(), features, session.runner)
    training.rows = table.rows
    training.check(terms, table.rows)
    session.clear()
    validation: AlignedTable | None = align_for_scoring(session, _VALIDATION) if validates else None

    session.meter.begin("prepare")
    session.step("preparing")
    grant = Grant(training.begin, training.before_opening, training.release, training.monotone)
    cache = cache_of(session.snapshot, session.partner.name)
    share = serve_training(
        session.channel, table, share, grant, cache, training.save, validation, training.on_prepared
    )
    training.store(share, complete=True)
    return {"rows": table.rows, "trees": len(share.trees), "selection": terms.selection}


def _starting_share(session: Session, terms: TrainingTerms) -> Share:
    if not terms.first_tree:
        return Share(run=session.job)
    models = session.node.models
    source = session.job if models.of_job(session.job) else terms.continues
    return session.load(models, source, Share).model_copy(update={"run": session.job})


def _check_validation(session: Session, features: tuple[str, ...]) -> None:
    """Validating is scoring."""
    operations = session.policy(_VALIDATION).operations
    if "predict" not in operations:
        raise refusal("operations", ",".join(operations), "a validation set needs predict too")
    check_columns(session.holdings[_VALIDATION].snapshot, features, session.snapshot.info.missing)
    rows = session.most_rows(_VALIDATION)
    session.check_budget("max_rows_scored_per_day", rows, rows, _VALIDATION)


class _Training:
    """What the engine calls back."""

    def __init__(self, session: Session) -> None:
        self._session, self.rows, self._planned, self._saved = session, 0, 0, 0
        policy = session.policy()
        self.release, self.monotone = Release(session), policy.monotone
        chosen = self.release.subjects + [ledger.MONOTONE_SIDES] * bool(self.monotone)
        self.releases = [subject.name for subject in chosen]

    def check(self, terms: TrainingTerms | TrainingPlan, rows: int) -> None:
        session, policy = self._session, self._session.policy()
        if terms.first_tree > terms.trees or not 1 <= terms.depth <= MAX_DEPTH:
            raise ProtocolError("the partner's training terms are outside the limits")
        if terms.trees > policy.max_trees:
            raise refusal("max_trees", policy.max_trees, f"the job may grow {terms.trees:,} trees")
        if terms.split_search == "open":
            self._check_open()
        if terms.multiway and not policy.allow_multiway:
            raise refusal("allow_multiway", "false", "id3 and c45 would show each split's branches")
        if terms.counts_per_node and any(policy.monotone.values()):
            raise refusal("monotone", "set", "a tree grown on class counts cannot obey it")
        session.check_enough_rows(self.rows or session.holdings[0].partner_ids)
        if terms.split_search == "open":
            session.check_budget("open_budget", most_sums_opened(terms), rows)

    def begin(self, plan: TrainingPlan) -> None:
        self.check(plan, self.rows)
        self._planned, self._saved = plan.trees, plan.first_tree
        self._session.enter(*ledger.training_subjects(plan, self.releases), rows=self.rows)

    def on_prepared(self) -> None:
        self._session.meter.begin("trees")

    def before_opening(self, sums: int) -> None:
        self._check_open()
        self._session.spend("open_budget", sums, self.rows)

    def save(self, share: Share) -> None:
        trees = len(share.trees)
        self.store(share, complete=False)
        metrics.TREES.inc(trees > self._saved)
        self._saved = trees
        self._session.step(f"{trees} of {self._planned} trees stored", trees, self._planned)

    def store(self, share: Share, *, complete: bool) -> None:
        session = self._session
        dataset = session.holdings[0].account.dataset
        summary: dict[str, Any] = {"dataset": dataset, "rows": self.rows, "trees": len(share.trees)}
        if missing := session.snapshot.info.missing:
            summary["missing"] = missing
        if complete:
            splits = Counter(rule.feature for tree in share.trees for rule in tree.values())
            released = {name: known for name in splits if (known := self.release(name))}
            summary |= {"splits": splits, "released_as": released}
        job, owner = session.job, session.partner.name
        session.node.models.put(
            job, job, share, summary, complete=complete, owner=owner, growing="trees"
        )

    def _check_open(self) -> None:
        if not self._session.policy().allow_open:
            raise refusal("allow_open", "false", "--split-search open would show per-bin sums")
