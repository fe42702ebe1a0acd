"""Finds a participant's best split by opening its sums to the initiator.

Every opened sum is a linear equation in the participant's bins, so this needs its permission.
"""

from dataclasses import dataclass

import numpy as np

from veilboost_common.arrays import Flags, Floats, Integers, Words
from veilboost_common.crypto.bits import pack, packed_words, signed, unpack
from veilboost_common.data.candidates import Layout
from veilboost_common.errors import ProtocolError
from veilboost_common.protocols.channel import Bulk, Channel
from veilboost_common.protocols.levels import LevelSums, first_children
from veilboost_common.protocols.ot_setup import Party
from veilboost_common.split_merit import Totals, exact_best

_SHARES = Bulk("open.shares", np.uint64)
_PERMITS = Bulk("open.permits", np.uint8)
_WINNERS = Bulk("open.winners", np.int32)


def send_shares(channel: Channel, shares: Words, width: int) -> None:
    channel.send_array(_SHARES, pack(shares, width + 1))


def open_sums(channel: Channel, shares: Words, width: int) -> Integers:
    packed = channel.receive_array(_SHARES, packed_words(shares.size, width + 1))
    return signed(shares + unpack(packed, width + 1, shares.size).reshape(shares.shape), width + 1)


def send_winners(channel: Channel, winners: Integers) -> None:
    """The winning candidate of each node that the participant won, and -1 elsewhere."""
    channel.send_array(_WINNERS, winners)


def receive_winners(channel: Channel, nodes: int, candidates: int) -> Integers:
    winners = channel.receive_array(_WINNERS, nodes).astype(np.int64)
    if ((winners < -1) | (winners >= candidates)).any():
        raise ProtocolError("the partner named a split that does not exist")
    return winners


@dataclass
class _Search:
    party: Party
    layout: Layout
    width: int
    restricted: bool  # by column sampling or monotone constraints

    def __post_init__(self) -> None:
        self._sums = LevelSums()


class OpenAsker(_Search):
    def search(self, split: Integers, shares: Words, totals: Totals) -> None:
        channel, permits = self.party.channel, None
        opened = open_sums(channel, shares, self.width)
        if self.restricted:
            permits = channel.receive_array(_PERMITS, 2, self.layout.count) > 0
        sums = self._sums.complete(split, first_children(split), opened)
        self._merits, self._positions = exact_best(sums, totals, permits)

    def challenge(self, best: Floats) -> Floats:
        return np.maximum(best, self._merits)

    def announce(self, won: Flags) -> None:
        send_winners(self.party.channel, np.where(won, self._positions, -1))


class OpenAnswerer(_Search):
    def search(self, split: Integers, shares: Words, permits: Flags) -> Integers:
        """The winning candidate of each node that this party won, and -1 elsewhere."""
        channel = self.party.channel
        send_shares(channel, shares, self.width)
        if self.restricted:
            channel.send_array(_PERMITS, permits)
        return receive_winners(channel, len(first_children(split)), self.layout.count)
