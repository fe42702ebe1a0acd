"""The two kinds of transfer that gates are made of, on top of the OT extension.

A *lookup* shares one entry of the sender's table. It takes an OT for each bit of the index, and
entry j is padded with slice j of one key from each, the key that the matching bit of j selects.
A *product* shares an XOR-shared flag times the sender's values, in one OT.

Shares are XOR, or additive mod 2^bits. The sender's is chosen so that its first entry encrypts to
zero, which is therefore never sent.
"""

from functools import cache

import numpy as np

from veilboost_common.arrays import Array, Bytes, Integers, Words, kernel, spans
from veilboost_common.crypto.bits import low, pack, packed_words, unpack
from veilboost_common.crypto.ot_extension import Receiver, Sender, request_words

U = np.uint64
_SLICE_BLOCKS = 1 << 14  # OTs times hash blocks worked at once, so that their keys stay cached


class Table:
    """Rows of 2^depth entries. Entries sit in power-of-two lanes, so none straddles a word."""

    def __init__(self, entries: Array, bits: int, *, additive: bool = False) -> None:
        size = entries.shape[1]
        self.depth, self.bits, self.additive = size.bit_length() - 1, bits, additive
        self.lane = 1 << (bits - 1).bit_length()
        self.words = self._pack(entries)
        self.index_bits = self._pack(-(np.arange(size) >> np.arange(self.depth)[:, None] & 1))
        self.skipped = self.lane // 8
        self.reply_bytes = ((size - 1) * self.lane + bits + 7) // 8 - self.skipped
        self.blocks = (self.words.shape[1] + 1) // 2

    @classmethod
    def for_xor_shares(cls, values: Array, bits: int, *, additive: bool = False) -> "Table":
        """Looks up values[index] for an XOR-shared index, with the sender's share as the row."""
        index = np.arange(len(values))
        return cls(np.asarray(values)[index[:, None] ^ index], bits, additive=additive)

    def request_words(self, count: int) -> int:
        return request_words(count * self.depth)

    def reply_words(self, count: int) -> int:
        return packed_words(count * self.reply_bytes, 8)

    def _pack(self, entries: Array) -> Words:
        padded = np.zeros((len(entries), max(entries.shape[1], 64 // self.lane)), U)
        padded[:, : entries.shape[1]] = entries.astype(np.int64).view(U)
        return pack(padded, self.lane).reshape(len(entries), -1)


class LookupRequest:
    """Send `message`, work out `pads` while the sender answers, and then `finish`."""

    def __init__(self, receiver: Receiver, table: Table, choices: Words) -> None:
        self._receiver, self._table = receiver, table
        self._choices = low(choices, table.depth).reshape(-1)
        self.message, self._keys, self._serial = receiver.choose(self._choices, table.depth)

    def pads(self) -> Words:
        table, pads = self._table, np.empty(len(self._choices), U)
        for part in spans(len(pads), 2 * _SLICE_BLOCKS // table.depth):
            chosen, first = self._choices[part], part.start * table.depth
            blocks = _block_numbers(1)
            if table.blocks > 1:
                blocks = np.repeat(chosen.view(np.int64) * table.lane >> 7, table.depth)[None]
            keys = self._keys[first : part.stop * table.depth]
            inner, outer = map(np.ravel, self._receiver.hash(keys, self._serial + first, blocks))
            _chosen_pads(inner, outer, chosen, table.depth, table.lane, pads[part])
        return pads

    def finish(self, pads: Words, reply: Words) -> Words:
        table = self._table
        _decrypt(reply.view(np.uint8), table.reply_bytes, self._choices, table.lane, pads)
        return low(pads, table.bits)


def answer_lookups(
    sender: Sender, request: Words, table: Table, rows: Words
) -> tuple[Words, Words]:
    """Offer the table's row rows[n] as lookup n. Returns the reply and the sender's shares."""
    rows, corrections = rows.reshape(-1), request.view(np.uint32)
    reply, shares = np.zeros(table.reply_words(len(rows)), U), np.empty(len(rows), U)
    for part in spans(len(rows), _SLICE_BLOCKS // (table.depth * table.blocks)):
        ots = corrections[part.start * table.depth : part.stop * table.depth]
        inner, outer = sender.hash(*sender.both_keys(ots), _block_numbers(table.blocks))
        pads = np.empty((part.stop - part.start, table.words.shape[1]), U)
        _table_pads(inner.reshape(-1), outer.reshape(table.blocks, -1), table.index_bits, pads)
        _encrypt(pads, table.words, rows[part], table.lane, table.additive, shares[part])
        if table.lane << table.depth < 8:  # bits past the table would give the share away
            pads &= U((1 << (table.lane << table.depth)) - 1)
        out = reply.view(np.uint8)[part.start * table.reply_bytes :]
        _copy_bytes(pads.view(np.uint8), table.skipped, table.reply_bytes, out)
    return reply, low(shares, table.bits)


class ProductReceiver:
    """One OT for each flag, requested at once and then used in turn."""

    def __init__(self, receiver: Receiver, flags: Words) -> None:
        self._receiver, self.flags = receiver, flags.reshape(-1) & U(1)
        self.message, self._keys, self._serial = receiver.choose(self.flags, 1)

    def pads(self, count: int, width: int) -> Words:
        """For the next `count` flags, each of which multiplies `width` values."""
        pads, blocks = np.empty((count, width), U), _block_numbers((width + 1) // 2)
        for part in spans(count, max(1, 2 * _SLICE_BLOCKS // len(blocks))):
            inner, outer = self._receiver.hash(self._keys[part], self._serial + part.start, blocks)
            _product_pads(inner.reshape(-1), outer.reshape(len(blocks), -1), pads[part])
        return pads

    def finish(self, pads: Words, reply: Words, bits: int, additive: bool) -> Words:
        """Shares of those products. Their flags leave `flags`."""
        count = len(pads)
        _unmask_products(pads, unpack(reply, bits, pads.size), self.flags, bits, additive)
        self.flags, self._keys = self.flags[count:], self._keys[count:]
        self._serial += count
        return pads


class ProductSender:
    def __init__(self, sender: Sender, request: Words, count: int) -> None:
        self._sender = sender
        self._keys, self._serial = sender.both_keys(request.view(np.uint32)[:count])

    def offer(self, flags: Words, values: Words, bits: int, additive: bool) -> tuple[Words, Words]:
        """`values` is (flags, width). Returns the reply and the sender's shares."""
        reply, shares = np.empty(values.shape, U), np.empty(values.shape, U)
        blocks = _block_numbers((values.shape[1] + 1) // 2)
        for part in spans(len(flags), max(1, _SLICE_BLOCKS // len(blocks))):
            inner, outer = self._sender.hash(self._keys[part], self._serial + part.start, blocks)
            terms = inner.reshape(-1), outer.reshape(len(blocks), -1)
            _mask_products(*terms, flags[part], values[part], additive, reply[part], shares[part])
        self._keys = self._keys[len(flags) :]
        self._serial += len(flags)
        return pack(reply, bits), shares if additive else low(shares, bits)


@cache
def _block_numbers(count: int) -> Integers:
    return np.arange(count).reshape(count, 1)


@kernel
def _chosen_pads(
    inner: Words, outer: Words, choices: Words, depth: int, lane: int, out: Words
) -> None:
    for n in range(len(choices)):
        at, pad = choices[n] * U(lane), U(0)
        first = U(2 * n * depth) + (at >> U(6) & U(1))
        for i in range(depth):
            pad ^= inner[first + U(2 * i)] ^ outer[first + U(2 * i)]
        out[n] = pad >> (at & U(63))


@kernel
def _table_pads(inner: Words, outer: Words, index_bits: Words, pads: Words) -> None:
    depth = len(index_bits)
    for word in range(pads.shape[1]):
        hashed, at = outer[word >> 1], U(word & 1)
        for n in range(len(pads)):
            pad = U(0)
            for bit in range(depth):
                zero, one = inner[at] ^ hashed[at], inner[at + U(2)] ^ hashed[at + U(2)]
                pad ^= zero ^ (zero ^ one) & index_bits[U(bit), U(word)]
                at += U(4)
            pads[U(n), U(word)] = pad


@kernel
def _subtract(x: U, y: U, tops: U) -> U:
    """x - y with no borrow past the bits in `tops`, which is XOR if every bit is a top."""
    return ((x | tops) - (y & ~tops)) ^ ((x ^ ~y) & tops)


@kernel
def _encrypt(
    pads: Words, table: Words, rows: Words, lane: int, additive: bool, shares: Words
) -> None:
    entry = ~U(0) >> U(64 - lane)
    ones = ~U(0) // entry
    tops = ones << U(lane - 1) if additive else ~U(0)
    for n in range(len(rows)):
        share = _subtract(table[rows[n], 0], pads[U(n), 0], tops) & entry
        for word in range(pads.shape[1]):
            pads[U(n), U(word)] ^= _subtract(table[rows[n], U(word)], share * ones, tops)
        shares[n] = share


@kernel
def _copy_bytes(source: Bytes, skipped: int, count: int, out: Bytes) -> None:
    for n in range(len(source)):
        for i in range(count):
            out[U(n * count + i)] = source[U(n), U(skipped + i)]


@kernel
def _decrypt(reply: Bytes, size: int, choices: Words, lane: int, pads: Words) -> None:
    for n in range(len(choices)):
        bit = choices.view(np.int64)[n] * lane
        at = (bit >> 3) - (lane >> 3)
        for i in range(max(at, 0), min(at + (lane + 7) // 8, size)):
            pads[n] ^= U(reply[U(n * size + i)]) << U(8 * (i - at)) >> U(bit & 7)


@kernel
def _product_pads(inner: Words, outer: Words, pads: Words) -> None:
    for word in range(pads.shape[1]):
        hashed = outer[word >> 1]
        for n in range(len(pads)):
            at = U(2 * n + (word & 1))
            pads[U(n), U(word)] = inner[at] ^ hashed[at]


@kernel
def _mask_products(
    inner: Words,
    outer: Words,
    flags: Words,
    values: Words,
    additive: bool,
    reply: Words,
    shares: Words,
) -> None:
    for word in range(values.shape[1]):
        hashed = outer[word >> 1]
        for n in range(len(flags)):
            at, value = U(4 * n + (word & 1)), values[U(n), U(word)]
            zero, one = inner[at] ^ hashed[at], inner[at + U(2)] ^ hashed[at + U(2)]
            if_zero = value & -(flags[n] & U(1))
            share = if_zero - zero if additive else if_zero ^ zero
            shares[U(n), U(word)] = share
            reply[U(n), U(word)] = value - if_zero - share - one if additive else value ^ zero ^ one


@kernel
def _unmask_products(pads: Words, reply: Words, flags: Words, bits: int, additive: bool) -> None:
    width, mask = pads.shape[1], ~U(0) >> U(64 - bits)
    for n in range(len(pads)):
        for i in range(width):
            pad, chosen = pads[U(n), U(i)], reply[U(n * width + i)] * flags[n]
            pads[U(n), U(i)] = pad + chosen if additive else (pad ^ chosen) & mask
