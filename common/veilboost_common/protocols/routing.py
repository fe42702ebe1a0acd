"""Oblivious routing: the initiator learns a row's side only at the splits on its own path.

It makes one OT for each row and level, choosing by the turn that the row took there. The
participant sends each of its splits' sides for all rows, each padded with the XOR, along the path
to that node t, of bit t of the key for that turn. Only a row that took every one of those turns
can remove the pad. Rows that have reached a leaf go on with dummy turns.

The participant knows the turns at its own splits. So it blanks the rows that turn away there, and
a level needs no OT until a path to one of its splits passes through another party's.

`nodes` are (tree, heap number) pairs of one level, and bitmaps have ceil(rows / 64) words.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from veilboost_common.arrays import Flags, Integers, Words, kernel, spans
from veilboost_common.crypto.bits import low
from veilboost_common.crypto.ot_extension import Receiver, Sender, request_words
from veilboost_common.protocols.channel import Bulk, Channel
from veilboost_common.row_sets import to_flags

U = np.uint64
_MESSAGE_OTS = 1 << 16
_SLICE_BLOCKS = 1 << 12  # OTs times hash blocks worked at once, so that their keys stay cached

_TURNS = Bulk("routing.turns", np.uint64)
_SIDES = Bulk("routing.sides", np.uint64)


class _Router:
    """One walk of some rows down some trees. `levels` bounds those that hold partner's splits."""

    def __init__(self, channel: Channel, trees: int, rows: int, levels: int) -> None:
        self._channel, self._rows, self._words = channel, rows, -(-rows // 64)
        self._turn_masks = _turn_masks(levels)
        self._pads = np.zeros((trees, self._turn_masks.shape[1], 64 * self._words), U)
        self._turns_done = np.zeros((trees, levels), np.bool_)
        self._owned = np.zeros((trees, 1 << levels), np.bool_)

    def _missing_turns(self, level: int, nodes: Integers) -> Iterator[tuple[Integers, slice]]:
        """The OTs that these nodes need and that were not made yet, as (tree, level) pairs and
        rows, in pieces. A tree with no more of the partner's splits makes none."""
        turns = np.argwhere(_new_turns(nodes, level, self._owned, self._turns_done))
        for some in spans(len(turns), max(1, _MESSAGE_OTS // self._rows)):
            for rows in spans(self._rows, _MESSAGE_OTS):
                yield turns[some], rows

    def _absorb(
        self, extension: Sender | Receiver, keys: Words, serial: int, turns: Integers, rows: slice
    ) -> None:
        blocks = np.arange((self._pads.shape[1] + 1) // 2)[:, None]
        for part in spans(len(keys), _SLICE_BLOCKS // len(blocks)):
            inner, outer = extension.hash(keys[part], serial + part.start, blocks)
            place = (part.start, rows.start, rows.stop - rows.start)
            _add_pads(inner, outer, turns, place, self._turn_masks, self._pads)

    def _node_pads(self, nodes: Integers) -> Words:
        out = np.empty((len(nodes), self._words), U)
        _gather_pads(self._pads, nodes, out)
        return out


class RouteAsker(_Router):
    def ask(self, receiver: Receiver, level: int, nodes: Integers, turns: Words) -> None:
        """`turns` is (trees, levels, words): the rows that went to a second child."""
        for some, rows in self._missing_turns(level, nodes):
            taken = turns[some[:, 0], some[:, 1], rows.start // 64 : -(-rows.stop // 64)]
            choices = to_flags(taken, rows.stop - rows.start).reshape(-1).astype(U)
            request, keys, serial = receiver.choose(choices, 1)
            self._channel.send_array(_TURNS, request)
            self._absorb(receiver, keys, serial, some, rows)

    def second_sides(self, nodes: Integers) -> Words:
        """For each node, a bitmap that is noise outside that node's own rows."""
        return self._node_pads(nodes) ^ self._channel.receive_array(_SIDES, len(nodes), self._words)


class RouteAnswerer(_Router):
    def __init__(self, channel: Channel, trees: int, rows: int, levels: int) -> None:
        super().__init__(channel, trees, rows, levels)
        self._sides = np.empty((*self._owned.shape, self._words), U)

    def answer(self, sender: Sender, level: int, nodes: Integers, second_sides: Words) -> None:
        for some, rows in self._missing_turns(level, nodes):
            count = len(some) * (rows.stop - rows.start)
            request = self._channel.receive_array(_TURNS, request_words(count))
            self._absorb(sender, *sender.both_keys(request.view(np.uint32)[:count]), some, rows)
        padded = self._node_pads(nodes)
        _add_sides(nodes, second_sides, self._owned, self._sides, padded)
        # Past the last row there is no pad, and a bitmap there would show which side is lower.
        padded[:, -1] = low(padded[:, -1], (self._rows - 1) % 64 + 1)
        self._channel.send_array(_SIDES, padded)


@cache
def _turn_masks(levels: int) -> Words:
    """For each level, a bitmap over heap numbers: the nodes whose path takes the second child."""
    numbers = np.arange(max(64, 1 << levels))
    steps_below = np.frexp(numbers)[1] - 2 - np.arange(levels)[:, None]
    turns = (numbers >> np.maximum(steps_below, 0) & 1) * (steps_below >= 0)
    return np.packbits(turns, axis=1, bitorder="little").view(U)


@kernel
def _new_turns(nodes: Integers, level: int, owned: Flags, done: Flags) -> Flags:
    """By tree and level. It also enters the nodes as owned, and those turns as done."""
    new = np.zeros_like(done)
    for tree, number in nodes:
        owned[tree, number] = True
        for turn in range(level):
            if not (done[tree, turn] or owned[tree, number >> level - turn]):
                new[tree, turn] = done[tree, turn] = True
    return new


@kernel
def _add_sides(nodes: Integers, second_sides: Words, owned: Flags, kept: Words, out: Words) -> None:
    """XOR each node's sides into `out`, less the rows that turn away at an owned node above."""
    for n, (tree, number) in enumerate(nodes):
        kept[tree, number] = second_sides[n, : out.shape[1]]
        for word in range(out.shape[1]):
            shown, child = second_sides[n, word], number
            while child > 1:
                if owned[tree, child >> 1]:
                    second = kept[tree, child >> 1, word]
                    shown &= second if child & 1 else ~second
                child >>= 1
            out[n, word] ^= shown


@kernel
def _add_pads(
    inner: Words,
    outer: Words,
    turns: Integers,
    place: tuple[int, int, int],
    masks: Words,
    pads: Words,
) -> None:
    """The OTs run through `turns`, each over `count` rows from `first_row`; these from `skip`."""
    (skip, first_row, count), last = place, inner.shape[1] - 1
    for word in range(pads.shape[1]):
        keys, hashed, done = inner.reshape(-1), outer[word >> 1].reshape(-1), 0
        while done < len(inner):
            turn, row = divmod(skip + done, count)
            run, mask = min(count - row, len(inner) - done), masks[turns[turn, 1], word]
            out = pads[turns[turn, 0], word, first_row + row :]
            for i in range(run):
                at = U(2 * (last + 1) * (done + i) + (word & 1))
                zero = keys[at] ^ hashed[at]
                one = keys[at + U(2 * last)] ^ hashed[at + U(2 * last)]
                out[i] ^= zero ^ (zero ^ one) & mask
            done += run


@kernel
def _gather_pads(pads: Words, nodes: Integers, out: Words) -> None:
    for n in range(len(nodes)):
        source, bit = pads[nodes[n, 0], nodes[n, 1] >> 6], U(nodes[n, 1] & 63)
        for word in range(out.shape[1]):
            some, gathered = source[64 * word : 64 * word + 64], U(0)
            for i in range(len(some)):
                gathered |= (some[i] >> bit & U(1)) << U(i)
            out[n, word] = gathered
