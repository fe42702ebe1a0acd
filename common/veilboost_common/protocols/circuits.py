"""Arithmetic on shares, built from gates."""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from veilboost_common.arrays import Integers, Words
from veilboost_common.crypto.bits import low
from veilboost_common.crypto.transfers import Table
from veilboost_common.protocols.gates import expect_selects, lookup, select
from veilboost_common.protocols.lanes import Lane, Steps

U = np.uint64
SCORE_BITS = 16
_LOOKUP_BITS = 7  # 2^7 one-bit entries fill one hash block
_LARGEST_GROUP = _LOOKUP_BITS + 1  # a member's results are tested in one lookup
_ROUND_COST = 1000  # the flights of a round take about as long as this many comparisons


def digits(x: Words, count: int, size: int = 1) -> Words:
    """Split into `count` digits of `size` bits, along a new first axis."""
    return low(x >> _shifts(count, size, x.ndim), size)


def join(parts: Words | Sequence[Words], size: int = 1) -> Words:
    stacked = np.asarray(parts)
    return np.bitwise_or.reduce(stacked << _shifts(len(stacked), size, stacked.ndim - 1))


@cache
def _shifts(count: int, size: int, dimensions: int) -> Words:
    return (np.arange(count, dtype=U) * U(size)).reshape(count, *[1] * dimensions)


def _carries() -> Integers:
    """For two 4-bit digits: the carry out of each place, then whether a carry into the digit
    would ripple through that place."""
    a, b = np.ogrid[:16, :16]
    without, with_carry = ((a + b) ^ a ^ b) >> 1, ((a + b + 1) ^ a ^ b) >> 1
    return without | (without ^ with_carry) << 4


@cache
def _adder_table() -> Table:
    return Table(_carries(), 8)


@cache
def _double_adder_table() -> Table:
    return Table((_carries()[:, None] | _carries()[:, ::-1] << 8).reshape(256, 16), 16)


def to_xor(lane: Lane, x: Words, bits: int) -> Steps[Words]:
    """Additive to XOR shares mod 2^bits: a table for each digit, then a carry tree."""
    count = (bits + 2) // 4
    expect_selects(lane, x.size * _selects_in_tree(count))
    both = yield from lookup(lane, _adder_table(), digits(x, count, 4))
    return low(x ^ (yield from _carry_in(lane, both)), bits)


def to_xor_with_rest(lane: Lane, x: Words, total: Words, bits: int) -> Steps[Words]:
    """XOR shares of x and of total - x, stacked, for a total that the initiator knows.

    The participant's two shares are complements, so one OT serves both adders.
    """
    count = (bits + 2) // 4
    if lane.party.is_initiator:
        rest = total + U(1) - x
        index = digits(x, count, 4) << U(4) | digits(rest, count, 4)
    else:
        rest, index = ~x, digits(x, count, 4)
    expect_selects(lane, 2 * x.size * _selects_in_tree(count))
    both = yield from lookup(lane, _double_adder_table(), index, private=True)
    carries = yield from _carry_in(lane, np.stack([low(both, 8), both >> U(8)], 1))
    return low(np.stack([x, rest]) ^ carries, bits)


def _selects_in_tree(blocks: int) -> int:
    return blocks // 2 * 2 - 1 + _selects_in_tree((blocks + 1) // 2) if blocks > 1 else 0


def _carry_in(lane: Lane, both: Words) -> Steps[Words]:
    """The carry into each place, from each digit's carries and ripples (Sklansky's tree)."""
    carry, ripple, size = list(low(both, 4)), list(both >> U(4)), 4
    while len(carry) > 1:
        pairs = range(0, len(carry) - 1, 2)
        # Nothing is carried into the lowest block, so its ripples are never needed.
        tops = np.stack([carry[i] for i in pairs] + [ripple[i] for i in pairs[1:]]) >> U(size - 1)
        highs = np.stack([ripple[i + 1] for i in [*pairs, *pairs[1:]]])
        passed = iter((yield from select(lane, tops, highs, size)))
        for i in pairs:
            carry[i] = carry[i] | (carry[i + 1] ^ next(passed)) << U(size)
        for i in pairs[1:]:
            ripple[i] = ripple[i] | next(passed) << U(size)
        carry, ripple, size = carry[::2], ripple[::2], 2 * size
    return carry[0] << U(1)


@cache
def _nonzero_table(bits: int) -> Table:
    return Table.for_xor_shares(np.arange(1 << bits) > 0, 1)


def is_zero(lane: Lane, x: Words, bits: int) -> Steps[Words]:
    """An XOR-shared test of an XOR-shared word."""
    while bits > 1:
        count = -(-bits // _LOOKUP_BITS)
        size = -(-bits // count)
        x = join((yield from lookup(lane, _nonzero_table(size), digits(x, count, size))))
        bits = count
    return x ^ U(lane.party.is_initiator)


@cache
def _sign_tables() -> tuple[Table, Table]:
    """Each digit's last carry and ripple; then the carry that the seven that matter lead to."""
    index = np.arange(128)
    carry = index & 1
    for at in (1, 3, 5):
        carry = (index >> at ^ index >> at + 1 & carry) & 1
    return Table(_carries() >> 3 & 1 | _carries() >> 6 & 2, 2), Table.for_xor_shares(carry, 1)


def is_negative(lane: Lane, x: Words) -> Steps[Words]:
    """The XOR-shared sign of an additively shared score."""
    per_digit, chain = _sign_tables()
    x = low(x, SCORE_BITS) << U(1)  # leaves the 15 bits below the sign as four digits
    ends = yield from lookup(lane, per_digit, digits(x, 4, 4))
    carry = yield from lookup(lane, chain, low(ends[0], 1) | join(ends[1:], 2) << U(1))
    return x >> U(SCORE_BITS) ^ carry


@cache
def shift_steps(width: int) -> tuple[int, ...]:
    """The shifts that `normalise` tries in turn."""
    steps, span = [], width - 1
    while span:
        half = (span + 1) // 2
        # A shorter step is tested in one lookup and not two, if the later steps can make it up.
        can_shorten = (span - _LOOKUP_BITS).bit_length() < span.bit_length()
        steps.append(min(half, _LOOKUP_BITS) if can_shorten else half)
        span -= steps[-1]
    return tuple(steps)


def normalise(lane: Lane, x: Words, width: int, mantissa_bits: int) -> Steps[tuple[Words, Words]]:
    """Shift XOR-shared x left to its leading one.

    Returns a bit for each of the `shift_steps` that was taken, and the bits after the leading one.
    """
    taken, span = [], width - 1
    expect_selects(lane, x.size * len(shift_steps(width)))
    for step in shift_steps(width):
        span -= step
        keep = min(width, span + mantissa_bits + 1)
        taken.append((yield from is_zero(lane, x >> U(width - step), step)))
        stay, move = x >> U(width - keep), low(x << U(step), width) >> U(width - keep)
        x, width = stay ^ (yield from select(lane, taken[-1], stay ^ move, keep)), keep
    return join(taken), low(x, mantissa_bits)


def tournament(lane: Lane, field: Words, bits: int, survivors: int = 1) -> Steps[Words]:
    """Keep the best of each row, the first among equals, until at most `survivors` are left.

    `field` is additive shares shaped (rows, entries, values); the first value is the score.
    """
    while (entries := field.shape[1]) > survivors:
        _, size = _cheapest_play(len(field), entries, survivors)
        field = yield from play_groups(lane, field, size, bits)
    return field


@lru_cache(4096)
def _cheapest_play(rows: int, entries: int, survivors: int) -> tuple[int, int]:
    """The least cost in comparisons, and the size of the groups to start with.

    A group plays all its pairs at once, so larger ones take more comparisons and fewer rounds.
    """
    if entries <= survivors:
        return 0, 0
    options = []
    for size in range(2, min(entries, _LARGEST_GROUP) + 1):
        groups = -(-entries // size)
        rest, _ = _cheapest_play(rows, groups, survivors)
        options.append((_ROUND_COST + rows * groups * size * (size - 1) // 2 + rest, size))
    return min(options)


@cache
def _pairings(size: int) -> tuple[Integers, Integers, Integers, Words]:
    """Every pair; and for each member but the first, its games and where it is listed second."""
    first, second = np.triu_indices(size, 1)
    games = np.array([np.flatnonzero((first == i) | (second == i)) for i in range(1, size)]).T
    return first, second, games, (second[games] == np.arange(1, size)).astype(U)[..., None, None]


def play_groups(lane: Lane, field: Words, size: int, bits: int) -> Steps[Words]:
    """One round of `tournament`, in groups of `size`."""
    rows, entries, values = field.shape
    bye = field[:, entries - (entries % size == 1) :]
    field = field[:, : entries - bye.shape[1]]
    # Padding repeats the last entry, which wins every tie against its copies.
    field = np.concatenate([field] + [field[:, -1:]] * (-field.shape[1] % size), 1)
    group = np.moveaxis(field.reshape(rows, -1, size, values), 2, 0)
    first, second, games, is_second = _pairings(size)
    expect_selects(lane, group[1:, ..., 0].size)
    upset = yield from is_negative(lane, group[first, ..., 0] - group[second, ..., 0])
    losses = upset[games] ^ is_second * U(lane.party.is_initiator)
    won = yield from is_zero(lane, join(losses), size - 1)
    change = yield from select(lane, won, group[1:] - group[0], bits, additive=True)
    return np.concatenate([group[0] + change.sum(0), bye], 1)
