"""Answers screening under the policy, and stores which of this node's features were selected."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from veilboost_common.errors import ProtocolError
from veilboost_common.node.aligned import aligned
from veilboost_common.node.names import is_name
from veilboost_common.node.screening import FEATURES_AT_ONCE, screening_subjects, unnamed
from veilboost_common.protocols.screening import (
    answer_screening,
    check_terms,
    most_tested_rows,
    sums_per_feature,
)
from veilboost_common.wire.screening_pb2 import ScreeningTerms
from veilboost_participant.node.release import Release
from veilboost_participant.node.session import Session


class Selection(BaseModel):
    version: Literal[1] = 1
    features: list[str]


def run(session: Session) -> dict[str, Any]:
    terms = session.channel.receive(ScreeningTerms)
    check_terms(terms)
    if not is_name(terms.selection):
        raise ProtocolError("the partner's screening terms do not name a selection properly")
    consent = _Consent(session, terms)
    session.check_enough_rows(session.holdings[0].partner_ids)
    consent.check_budget(session.most_rows())
    session.accept(releases=consent.releases, features=FEATURES_AT_ONCE)
    table = aligned(session.snapshot, session.align(), runner=session.runner)
    session.check_enough_rows(table.rows)
    consent.check_budget(table.rows)
    session.clear()

    session.meter.begin("screen")
    names, selected = answer_screening(session.channel, table, terms, consent)
    known_as = {
        names[at]: consent.release(names[at]) or unnamed(at)
        for at in np.flatnonzero(selected).tolist()
    }
    own, owner = session.node.settings.name, session.partner.name
    summary = {
        "method": terms.method,
        "rows": table.rows,
        "features": {own: len(names)},
        "selected": {own: list(known_as)},
        "released_as": known_as,
    }
    # Two partners may choose the same name.
    name, selection = f"{owner}:{terms.selection}", Selection(features=list(known_as))
    stored = summary | {"dataset": session.holdings[0].account.dataset}
    session.node.selections.put(session.job, name, selection, stored, complete=True, owner=owner)
    return summary | {"selection": name}


def selected_features(session: Session, job: str) -> tuple[str, ...]:
    """Those that one of this partner's jobs selected or, with no job, all."""
    if not job:
        return tuple(session.snapshot.features)
    selection = session.load(session.node.selections, job, Selection)
    return tuple(map(session.snapshot.resolve, selection.features))


class _Consent:
    def __init__(self, session: Session, terms: ScreeningTerms) -> None:
        self._session, self._terms, self._sums = session, terms, sums_per_feature(terms)
        self._release = Release(session)
        self.releases = [subject.name for subject in self._release.subjects]

    def check_budget(self, most_rows: int) -> None:
        rows = min(most_rows, most_tested_rows(self._terms))
        self._session.check_budget("screening_budget", self._sums, rows)

    def admit(self, rows: int) -> None:
        self._rows = rows
        self._session.enter(*screening_subjects(self._terms, self.releases), rows=rows)
        self.check_budget(rows)
        # A feature's number of scores goes out with its hints, and shows whether it varies on
        # these rows. Were that free, jobs broken off on chosen rows would locate a rare value.
        self._session.spend("screening_budget", 1, rows)

    def before_opening(self) -> None:
        self._session.spend("screening_budget", self._sums - 1, self._rows)

    def progress(self, done: int, total: int) -> None:
        self._session.step("screening", done, total)

    def release(self, feature: str) -> str:
        return self._release(feature)
