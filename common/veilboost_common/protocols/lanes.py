"""Runs several copies of a circuit over one channel, so that both parties are busy at once.

A circuit is a generator that puts words in its lane and gets words from it. While the partner
works on one lane's flight, this party works on the next. Flights are handled in the order sent,
which is what keeps the two ends of an OT extension in step.
"""

from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

import numpy as np

from veilboost_common.arrays import Words, spans
from veilboost_common.crypto.transfers import ProductReceiver, ProductSender
from veilboost_common.errors import ProtocolError
from veilboost_common.protocols.channel import FRAME_BYTES, Bulk
from veilboost_common.protocols.ot_setup import Party

Result = TypeVar("Result")
Item = TypeVar("Item")
Steps = Generator[None, None, Result]

_FLIGHT = Bulk("gates.flight", np.uint64)  # the lane's number, then its words
_PIECE_WORDS = FRAME_BYTES // 8 - 1
_LANES_AT_ONCE = 16  # with their flights of about a megabyte, well within a transport's buffer
_NOTHING = np.empty(0, np.uint64)


class Lane:
    def __init__(self, party: Party, number: int) -> None:
        self.party, self.number = party, number
        # Whoever has just answered asks next: the request rides on the reply, so that a gate
        # takes one flight and not two.
        self.asks_next = not party.is_initiator
        # See `gates.expect_selects`.
        self.selects_expected = 0
        self.random_ots: tuple[ProductReceiver, ProductSender] | None = None
        self._inbox = _NOTHING
        self._outbox: list[Words] = []

    def put(self, words: Words) -> None:
        self._outbox.append(words)

    def get(self, count: int) -> Steps[Words]:
        while len(self._inbox) < count:
            yield
        words, self._inbox = self._inbox[:count], self._inbox[count:]
        return words

    def deliver(self, words: Words) -> None:
        self._inbox = np.concatenate([self._inbox, words])

    def flush(self) -> None:
        if not self._outbox:
            return
        words, self._outbox = np.concatenate(self._outbox), []
        for piece in spans(len(words), _PIECE_WORDS):
            header = self.number.to_bytes(8, "little")
            self.party.channel.send_bytes(_FLIGHT.name, b"".join([header, words[piece].data]))

    def flush_if_waiting(self) -> None:
        """Before work that needs no answer: the partner can then work at the same time."""
        if not len(self._inbox):
            self.flush()

    def close(self) -> None:
        if len(self._inbox):
            raise ProtocolError("the partner's gates.flight message has the wrong size")


def run_lanes(
    party: Party, circuit: Callable[[Lane, Item], Steps[Result]], items: Iterable[Item]
) -> list[Result]:
    """circuit(lane, item) for each item. Both parties must pass as many."""
    items, results = list(items), {}
    for batch in spans(len(items), _LANES_AT_ONCE):
        lanes = {number: Lane(party, number) for number in range(batch.start, batch.stop)}
        running = {number: circuit(lane, items[number]) for number, lane in lanes.items()}
        ready = list(lanes)
        while running:
            if ready:
                number = ready.pop(0)
            else:
                party.receiver.stock_a_little()
                party.sender.stock_a_little()
                payload = party.channel.receive_bytes(_FLIGHT.name)
                number = int.from_bytes(payload[:8], "little")
                if number not in running or len(payload) % 8 or len(payload) <= 8:
                    raise ProtocolError("the partner's gates.flight message is malformed")
                lanes[number].deliver(np.frombuffer(payload, np.uint64, offset=8))
            try:
                next(running[number])
            except StopIteration as finished:
                results[number] = finished.value
                lanes[number].close()
                del running[number]
            lanes[number].flush()
    return [results[number] for number in range(len(items))]


def lane_spans(count: int, least: int, most: int) -> list[slice]:
    """Cut work into two lanes once each gets `least`, and into more to keep each within `most`."""
    lanes = 1 if count < 2 * least else 2 * -(-count // (2 * most))
    return spans(count, max(1, -(-count // lanes)))
