"""Gates on shares. Both parties run the same code, each on its own words."""

from collections.abc import Sequence

import numpy as np

from veilboost_common.arrays import Words
from veilboost_common.crypto.bits import packed_words
from veilboost_common.crypto.ot_extension import request_words
from veilboost_common.crypto.transfers import (
    LookupRequest,
    ProductRequest,
    Table,
    answer_lookups,
    answer_products,
)
from veilboost_common.protocols.lanes import Lane, Steps


def lookups(
    lane: Lane, jobs: Sequence[tuple[Table, Words]], *, private: bool = False
) -> Steps[list[Words]]:
    """Share table[one party's index, the other's] for each job, all in the same flights.

    Either party may offer the table, so it must be symmetric, unless it is `private`: then the
    row is the initiator's, and only the initiator's entries count.
    """
    asking = not lane.party.is_initiator if private else lane.asks_next
    lane.asks_next, shares = not asking, []
    if asking:
        requests = [LookupRequest(lane.party.receiver, table, index) for table, index in jobs]
        for request in requests:
            lane.put(request.message)
        for request, (table, index) in zip(requests, jobs, strict=True):
            reply = yield from lane.get(table.reply_words(index.size))
            shares.append(request.finish(reply).reshape(index.shape))
    else:
        for table, index in jobs:
            message = yield from lane.get(table.request_words(index.size))
            reply, share = answer_lookups(lane.party.sender, message, table, index)
            lane.put(reply)
            shares.append(share.reshape(index.shape))
    return shares


def lookup(lane: Lane, table: Table, index: Words, *, private: bool = False) -> Steps[Words]:
    return (yield from lookups(lane, [(table, index)], private=private))[0]


def select(
    lane: Lane, flags: Words, values: Words, bits: int, *, additive: bool = False
) -> Steps[Words]:
    """Share flag * value, for XOR-shared flags and shared values: one OT each way.

    `values` may have one more axis, at the end, whose entries all take the same flag.
    """
    first = yield from _product(lane, lane.asks_next, flags, values, bits, additive)
    second = yield from _product(lane, lane.asks_next, flags, values, bits, additive)
    return first + second if additive else first ^ second


def scale(lane: Lane, flags: Words, values: Words, bits: int) -> Steps[Words]:
    """Additive shares of flag * value, for XOR-shared flags and the initiator's own values."""
    return (yield from _product(lane, not lane.party.is_initiator, flags, values, bits, True))


def _product(
    lane: Lane, asking: bool, flags: Words, values: Words, bits: int, additive: bool
) -> Steps[Words]:
    lane.asks_next = not asking
    if asking:
        request = ProductRequest(lane.party.receiver, flags, values.size // flags.size)
        lane.put(request.message)
        reply = yield from lane.get(packed_words(values.size, bits))
        return request.finish(reply, bits, additive).reshape(values.shape)
    message = yield from lane.get(request_words(flags.size))
    rows = np.ascontiguousarray(values).reshape(flags.size, -1)
    reply, shares = answer_products(lane.party.sender, message, flags, rows, bits, additive)
    lane.put(reply)
    return shares.reshape(values.shape)
