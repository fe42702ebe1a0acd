"""One open session with each of a model's partners, which serves one round of calls at a time."""

import math
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cached_property

from veilboost_common.crypto.randomness import derive_key, fresh_key
from veilboost_common.errors import InputError, PartnerUnreachable, PolicyRefusal, VeilboostError
from veilboost_common.node import online
from veilboost_common.node.identity import Card
from veilboost_common.node.ledger import Account
from veilboost_common.node.state import Node
from veilboost_common.node.streams import PROTOCOL_VERSION, DialledChannel
from veilboost_common.protocols import lookup
from veilboost_common.protocols.scoring import OwnSplits
from veilboost_common.wire.online_pb2 import OnlineTerms
from veilboost_common.wire.session_pb2 import Opening, Pairing
from veilboost_initiator.model import Model
from veilboost_initiator.reasons import Explainer
from veilboost_initiator.scoring import ScoringSession

# A line keeps its job id while the node runs, so reopening it adds no record at the partner.
_JOB_SALT = fresh_key()


class Target:
    """A model with a data set at each of its partners, and what all its lines share."""

    def __init__(self, model: Model, datasets: Mapping[str, str]) -> None:
        self.model, self.datasets = model, datasets
        self.own_rules = OwnSplits([tree.own_rules() for tree in model.trees]).rules
        # Each partner's tags. One line fetches them for all.
        self.listings = [lookup.Tags() for _ in model.partners]
        self._dialling = threading.Lock()
        self._failed_at, self._failure = -math.inf, PartnerUnreachable()

    @contextmanager
    def dialling(self, arrived: float) -> Iterator[None]:
        """One line at a time. Calls that waited through a failed attempt share its failure, or
        each would wait out a silent partner in its turn."""
        with self._dialling:
            if self._failed_at > arrived:
                raise copy(self._failure)
            try:
                yield
            except PartnerUnreachable as error:
                self._failed_at, self._failure = time.monotonic(), copy(error)
                raise


class Sessions:
    """What lasts as long as the connections do."""

    def __init__(self, scoring: ScoringSession, listings: list[lookup.Tags]) -> None:
        self.scoring, self.listings = scoring, listings

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.scoring)


class Line:
    def __init__(self, node: Node, target: Target, number: int) -> None:
        self._node, self.target = node, target
        identity = derive_key(_JOB_SALT, target.model.run, repr(target.datasets), number)
        self._job = identity.hex()[:16]
        self._accounts = [
            Account(self._job, online.OPERATION, "", "", node.settings.name, partner)
            for partner in target.model.partners
        ]
        self._cards: list[Card] = []
        self._channels: list[DialledChannel] = []
        self._sessions: Sessions | None = None
        self.last_used = time.monotonic()

    def find(self, ids: Sequence[str], arrived: float) -> tuple[Sessions, list[bool]]:
        """Which ids every partner holds. The partners now wait to route those rows, if any."""
        cards = [self._node.home.partner(name) for name in self.target.model.partners]
        if self._sessions and cards == self._cards:
            try:
                return self._sessions, self._look_up(self._sessions, ids)
            except (InputError, PolicyRefusal):
                raise
            except VeilboostError:
                pass  # since the last call, a partner has restarted or replaced its data set
        self.close()
        self._sessions = self._open(cards, arrived)
        return self._sessions, self._look_up(self._sessions, ids)

    def interrupt(self, reason: VeilboostError) -> None:
        """From any thread."""
        for channel in self._channels:
            channel.interrupt(reason)

    def close(self) -> None:
        channels, self._channels, self._sessions = self._channels, [], None
        for channel in channels:
            channel.close()

    def _look_up(self, sessions: Sessions, ids: Sequence[str]) -> list[bool]:
        asked = lookup.Lookup(self._channels, ids)
        sessions.scoring.stock()
        tickets = asked.tickets(sessions.listings)
        with self._node.store.transaction():
            for account in self._accounts:
                online.enter_calls(self._node, account, len(ids))
        asked.conclude(tickets)
        return [some is not None for some in tickets]

    def _open(self, cards: list[Card], arrived: float) -> Sessions:
        target, self._cards = self.target, cards
        with target.dialling(arrived):
            for card, held in zip(cards, target.listings, strict=True):
                self._channels.append(channel := DialledChannel(self._node.home, card))
                opening = Opening(
                    protocol_version=PROTOCOL_VERSION,
                    job=self._job,
                    operation=online.OPERATION,
                    pairings=[Pairing(dataset=target.datasets[card.name], ids=1)],
                )
                channel.send(opening)
                channel.send(OnlineTerms(model=target.model.run, listing=held.name))
            for at, account in enumerate(self._accounts):
                target.listings[at] = lookup.receive_listing(
                    self._channels[at], target.listings[at]
                )
                online.enter_listing(self._node.ledger, account)
            listings = [*target.listings]
        return Sessions(ScoringSession(target.model, self._channels), listings)
