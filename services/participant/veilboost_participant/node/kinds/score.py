"""Answers an initiator's online calls, one id each, for as long as it keeps the session open."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from veilboost_common.crypto.randomness import derive_key
from veilboost_common.errors import PartnerUnreachable
from veilboost_common.node import metrics, online
from veilboost_common.node.aligned import cache_of
from veilboost_common.node.failures import Busy
from veilboost_common.node.files import locked
from veilboost_common.protocols import lookup
from veilboost_common.wire.online_pb2 import OnlineTerms
from veilboost_participant.node.kinds.predict import load_for_scoring
from veilboost_participant.node.session import Budget, Session
from veilboost_participant.scoring import ScoringSession
from veilboost_participant.share import Share

# These sessions take no job's slot, so that training cannot shut them out, but each has a thread.
_MOST_SESSIONS, _MOST_FOR_A_PARTNER = 128, 64
_QUOTA: Budget = "max_rows_scored_per_day"

_open_sessions: Counter[str] = Counter()
_counting = threading.Lock()


def run(session: Session) -> dict[str, Any]:
    with _admitted(session.partner.name):
        terms = session.channel.receive(OnlineTerms)
        session.check_budget(_QUOTA, 1, 1)
        share = load_for_scoring(session, terms.model)
        directory = _directory(session)
        _check_consent(session, terms.model)
        online.enter_listing(session.node.ledger, session.holdings[0].account)
        lookup.send_listing(session.channel, directory, terms.listing)
        session.meter.begin("score")
        return {"calls": _answer_calls(session, share, directory), "model": terms.model}


def _answer_calls(session: Session, share: Share, directory: lookup.Directory) -> int:
    node, channel, account = session.node, session.channel, session.holdings[0].account
    scoring, calls = ScoringSession(channel, share), 0
    columns = scoring.splits.rules.bind(session.snapshot)
    while True:
        try:
            blinded = lookup.await_lookup(channel)
        except PartnerUnreachable:
            return calls  # hanging up between calls is how the initiator ends a session
        _check_consent(session, share.run)
        if node.datasets.token(account.dataset) != session.snapshot.directory.name:
            raise Busy("its data set has just been replaced; call again")
        with node.store.transaction():
            session.check_budget(_QUOTA, len(blinded), len(blinded))
            online.enter_calls(node, account, len(blinded))
        calls += len(blinded)
        if rows := lookup.answer_lookup(channel, directory, blinded):
            scoring.serve(np.hstack([columns.values(slice(row, row + 1)) for row in rows]))
            metrics.ONLINE_CALLS.labels("ok").inc(len(rows))
        if unmatched := len(blinded) - len(rows):
            metrics.ONLINE_CALLS.labels("unmatched").inc(unmatched)
        scoring.sender.stock()


def _check_consent(session: Session, model: str) -> None:
    session.step("answering online calls")
    session.check_held(session.node.models, model)


def _directory(session: Session) -> lookup.Directory:
    """Made once for each snapshot and partner. Sessions that come meanwhile wait for it."""
    snapshot, partner, key = session.snapshot, session.partner.name, derive_key("directory")
    cache = cache_of(snapshot, f"{partner}+online")  # no partner's name has a plus
    with locked(snapshot.directory / f"directory-{partner}.lock", wait=True):
        if stored := cache.load(key):
            return lookup.Directory(**stored)
        session.meter.begin("prepare")
        session.step("tagging ids")
        directory = lookup.make_directory(snapshot.ids())
        cache.save(key, vars(directory))
        return directory


@contextmanager
def _admitted(partner: str) -> Iterator[None]:
    with _counting:
        if _open_sessions.total() >= _MOST_SESSIONS or (
            _open_sessions[partner] >= _MOST_FOR_A_PARTNER
        ):
            raise Busy("it has no room for another online session")
        _open_sessions[partner] += 1
    try:
        yield
    finally:
        with _counting:
            _open_sessions[partner] -= 1
