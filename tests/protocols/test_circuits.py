"""Each gate and circuit against plain arithmetic. Every case has a lane of its own."""

from itertools import product

import numpy as np
import pytest

from sharing import additive_shares, random_words, run_circuits, xor_shares
from veilboost_common.crypto.bits import low, signed
from veilboost_common.crypto.transfers import Table
from veilboost_common.protocols import circuits, gates

U = np.uint64


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def edge_values(rng, bits):
    """Every power of two with its neighbours, and random values of every length."""
    near = ((1 << np.arange(bits + 1))[:, None] + [-1, 0, 1]).reshape(-1).astype(U)
    spread = random_words(rng, 150, bits) >> rng.integers(0, bits, 150, U)
    return low(np.concatenate([near, spread]), bits)


def long_carries(rng, values):
    """Additive shares in which one is small, so that carries ripple all the way."""
    values = np.tile(values, 2)
    mine = random_words(rng, len(values))
    mine[::2] = rng.integers(-2, 3, len(mine[::2])).view(U)
    return values, (mine, values - mine)


def joined(shares, bits, additive):
    return low(shares[0] + shares[1] if additive else shares[0] ^ shares[1], bits)


def test_lookups_share_the_entry_for_every_shape_of_table(rng):
    shapes = [(*s, 37) for s in product(range(1, 8), (1, 2, 3, 8, 13, 16, 32), (False, True))]
    cases = []
    for depth, bits, additive, count in [*shapes, (4, 8, False, 20_001), (5, 16, True, 3001)]:
        entries = random_words(rng, (5, 1 << depth), bits)
        index = rng.integers(0, 5, count, U), random_words(rng, count, depth)
        cases.append((Table(entries, bits, additive=additive), index, entries[index]))

    def circuit(lane, side, case):
        return gates.lookup(lane, case[0], case[1][side], private=True)

    for (table, _, expected), shares in zip(cases, run_circuits(circuit, cases), strict=True):
        assert np.array_equal(joined(shares, table.bits, table.additive), expected)


def test_a_chain_of_lookups_alternates_its_sender(rng):
    values, start = rng.permutation(32), random_words(rng, 99, 5)
    table, index = Table.for_xor_shares(values, 5), xor_shares(rng, start, 5)

    def circuit(lane, side, steps):
        x = index[side]
        for _ in range(steps):
            x = yield from gates.lookup(lane, table, x)
        return x

    ((mine, theirs),) = run_circuits(circuit, [3])
    assert np.array_equal(mine ^ theirs, values[values[values[start]]])


def test_select_and_scale_multiply_by_a_shared_flag(rng):
    shapes = [(1, 1), (77, 1), (77, 2), (5, 65), (9001, 3)]
    cases = []
    for shape, bits, additive in product(shapes, (1, 19, 29, 64), (False, True)):
        flags, values = random_words(rng, shape[0], 1), random_words(rng, shape, bits)
        shares = additive_shares(rng, values) if additive else xor_shares(rng, values, bits)
        cases.append((xor_shares(rng, flags, 1), shares, bits, additive, flags[:, None], values))

    def circuit(lane, side, case):
        flags, shares, bits, additive, *_ = case
        selected = yield from gates.select(lane, flags[side], shares[side], bits, additive=additive)
        return selected, (yield from gates.scale(lane, flags[side], shares[side], bits))

    for case, results in zip(cases, run_circuits(circuit, cases), strict=True):
        (_, shares, bits, additive, flags, values), (mine, theirs) = case, results
        assert np.array_equal(joined((mine[0], theirs[0]), bits, additive), flags * values)
        assert np.array_equal(low(mine[1] + theirs[1], bits), low(flags * shares[0], bits))


def test_adders_turn_sums_into_bits(rng):
    cases = []
    for bits in range(18, 30):
        values, shares = long_carries(rng, edge_values(rng, bits))
        cases.append((bits, shares, values, rng.permutation(values)))

    def circuit(lane, side, case):
        bits, shares, _, total = case
        alone = yield from circuits.to_xor(lane, shares[side], bits)
        both = yield from circuits.to_xor_with_rest(lane, shares[side], total * U(1 - side), bits)
        return np.stack([alone, *both])

    for (bits, _, x, total), shares in zip(cases, run_circuits(circuit, cases), strict=True):
        assert np.array_equal(shares[0] ^ shares[1], [x, x, low(total - x, bits)])


def test_the_zero_test_at_every_width(rng):
    values = {bits: edge_values(rng, bits) for bits in range(1, 30)}
    shares = {bits: xor_shares(rng, x, bits) for bits, x in values.items()}
    results = run_circuits(lambda lane, side, n: circuits.is_zero(lane, shares[n][side], n), values)
    for x, (mine, theirs) in zip(values.values(), results, strict=True):
        assert np.array_equal(mine ^ theirs, x == 0)


def test_the_sign_of_every_score(rng):
    values, shares = long_carries(rng, np.arange(-(1 << 15), 1 << 15).view(U))
    ((mine, theirs),) = run_circuits(
        lambda lane, side, _: circuits.is_negative(lane, shares[side]), [None]
    )
    assert np.array_equal(mine ^ theirs, values.view(np.int64) < 0)


def test_normalising_finds_the_exponent_and_mantissa(rng):
    cases = []
    for width, kept in product(range(18, 29), (4, 7)):
        values = edge_values(rng, width)
        cases.append((xor_shares(rng, values, width), width, kept, values))

    def circuit(lane, side, case):
        return circuits.normalise(lane, case[0][side], *case[1:3])

    for (_, width, kept, values), shares in zip(cases, run_circuits(circuit, cases), strict=True):
        taken, mantissas = (np.bitwise_xor(*pair).tolist() for pair in zip(*shares, strict=True))
        for value, steps, mantissa in zip(values.tolist(), taken, mantissas, strict=True):
            shift = sum(s for i, s in enumerate(circuits.shift_steps(width)) if steps >> i & 1)
            exponent = max(value, 1).bit_length() - 1
            assert width - 1 - shift == exponent
            assert mantissa == (value << kept >> exponent) % (1 << kept)


def test_a_tournament_keeps_the_first_of_the_best(rng):
    cases = []
    for rows, entries, survivors in product((1, 40), (*range(1, 11), 17, 65), (1, 7)):
        scores = rng.choice([-16_000, -1, 0, 1, 16_000], (rows, entries))
        field = np.stack([scores, np.broadcast_to(np.arange(entries), scores.shape)], 2)
        cases.append((additive_shares(rng, field, 17), survivors, scores))

    def circuit(lane, side, case):
        return circuits.tournament(lane, case[0][side], 17, case[1])

    for (_, survivors, scores), shares in zip(cases, run_circuits(circuit, cases), strict=True):
        left = signed(shares[0] + shares[1], 17)
        best = left[np.arange(len(left)), left[..., 0].argmax(1)]
        assert left.shape[1] <= survivors
        assert np.array_equal(best.T, [scores.max(1), scores.argmax(1)])
