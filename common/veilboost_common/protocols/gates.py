"""Gates on shares. Both parties run the same code, each on its own words."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from veilboost_common.arrays import Words, kernel
from veilboost_common.crypto.bits import pack, packed_words
from veilboost_common.crypto.ot_extension import request_words
from veilboost_common.crypto.randomness import Stream
from veilboost_common.crypto.transfers import (
    LookupRequest,
    ProductReceiver,
    ProductSender,
    Table,
    answer_lookups,
)
from veilboost_common.protocols.lanes import Lane, Steps

U = np.uint64


def lookups(
    lane: Lane, jobs: Sequence[tuple[Table, Words]], *, private: bool = False
) -> Steps[list[Words]]:
    """Share table[one party's index, the other's] for each job, all in the same flights.

    Either party may offer the table, so it must be symmetric, unless it is `private`: then the
    row is the initiator's, and only the initiator's entries count.
    """
    asking = not lane.party.is_initiator if private else lane.asks_next
    lane.asks_next, shares = not asking, []
    reserved = _request_random_ots(lane)
    if asking:
        requests = [LookupRequest(lane.party.receiver, table, index) for table, index in jobs]
        for request in requests:
            lane.put(request.message)
        lane.flush_if_waiting()
        pads = [request.pads() for request in requests]
        yield from _accept_random_ots(lane, reserved)
        for request, pad, (table, index) in zip(requests, pads, jobs, strict=True):
            reply = yield from lane.get(table.reply_words(index.size))
            shares.append(request.finish(pad, reply).reshape(index.shape))
    else:
        yield from _accept_random_ots(lane, reserved)
        for table, index in jobs:
            message = yield from lane.get(table.request_words(index.size))
            reply, share = answer_lookups(lane.party.sender, message, table, index)
            lane.put(reply)
            shares.append(share.reshape(index.shape))
    return shares


def lookup(lane: Lane, table: Table, index: Words, *, private: bool = False) -> Steps[Words]:
    return (yield from lookups(lane, [(table, index)], private=private))[0]


def expect_selects(lane: Lane, flags: int) -> None:
    """Have the next lookup also make the OTs for selects on this many flags, with random choices.

    A select that has its OTs takes one flight and not two.
    """
    lane.selects_expected = flags


def select(
    lane: Lane, flags: Words, values: Words, bits: int, *, additive: bool = False
) -> Steps[Words]:
    """Share flag * value, for XOR-shared flags and shared values: one OT each way.

    `values` may have one more axis, at the end, whose entries all take the same flag. Each party
    offers its values against the other's random choices, and tells where those were wrong.
    """
    count = flags.size
    if not lane.random_ots or len(lane.random_ots[0].flags) < count:
        expect_selects(lane, count)
        yield from _accept_random_ots(lane, _request_random_ots(lane))
    receiver, sender = cast(tuple[ProductReceiver, ProductSender], lane.random_ots)
    lane.asks_next, flags = not lane.asks_next, flags.reshape(-1)
    rows = np.ascontiguousarray(values).reshape(count, -1)
    wrong = pack(flags ^ receiver.flags[:count], 1)
    reply, shares = sender.offer(flags, rows, bits, additive)
    lane.put(wrong)
    lane.put(reply)
    lane.flush_if_waiting()
    pads = receiver.pads(*rows.shape)
    their_wrong = yield from lane.get(packed_words(count, 1))
    received = receiver.finish(pads, (yield from lane.get(len(reply))), bits, additive)
    _correct_choices(shares, received, rows, wrong, their_wrong, bits, additive)
    return shares.reshape(values.shape)


def scale(
    lane: Lane, flags: Words, values: Words, bits: int, *, by_initiator: bool = True
) -> Steps[Words]:
    """Additive shares of flag * value, for XOR-shared flags and one party's own values."""
    count, offers = flags.size, lane.party.is_initiator == by_initiator
    lane.asks_next = offers
    if offers:
        sender = ProductSender(
            lane.party.sender, (yield from lane.get(request_words(count))), count
        )
        rows = np.ascontiguousarray(values).reshape(count, -1)
        reply, shares = sender.offer(flags.reshape(-1), rows, bits, True)
        lane.put(reply)
    else:
        receiver = ProductReceiver(lane.party.receiver, flags)
        lane.put(receiver.message)
        lane.flush_if_waiting()
        pads = receiver.pads(count, values.size // count)
        reply = yield from lane.get(packed_words(values.size, bits))
        shares = receiver.finish(pads, reply, bits, True)
    return shares.reshape(values.shape)


def _request_random_ots(lane: Lane) -> ProductReceiver | None:
    count, lane.selects_expected = lane.selects_expected, 0
    if not count:
        return None
    receiver = ProductReceiver(lane.party.receiver, Stream().flags(count).astype(U))
    lane.put(receiver.message)
    return receiver


def _accept_random_ots(lane: Lane, receiver: ProductReceiver | None) -> Steps[None]:
    if receiver:
        request = yield from lane.get(len(receiver.message))
        lane.random_ots = receiver, ProductSender(lane.party.sender, request, len(receiver.flags))


@kernel
def _correct_choices(
    shares: Words,
    received: Words,
    values: Words,
    ours: Words,
    theirs: Words,
    bits: int,
    additive: bool,
) -> None:
    """Where a random choice was wrong, the product is the value less what was shared."""
    mask = ~U(0) >> U(64 - bits)
    for n in range(len(shares)):
        own, their = ours[n >> 6] >> U(n & 63) & U(1), theirs[n >> 6] >> U(n & 63) & U(1)
        for i in range(shares.shape[1]):
            share, value, got = shares[U(n), U(i)], values[U(n), U(i)], received[U(n), U(i)]
            if additive:
                share += their * (value - U(2) * share) + got * (U(1) - U(2) * own)
            else:
                share = (share ^ got ^ their * value) & mask
            shares[U(n), U(i)] = share
