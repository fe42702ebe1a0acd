"""What is particular to the Paillier cipher. test_product.py holds it to the common contract."""

import gmpy2
import numpy as np
import pytest
from gmpy2 import mpz

from loopback import MemoryChannel
from protocols.test_product import run_product
from tables import random_queries, table_of
from veilboost_common.crypto.paillier import CIPHERTEXT_BYTES, PrivateKey, from_rows
from veilboost_common.data.binned import bin_table
from veilboost_common.data.cache import Cache
from veilboost_common.data.candidates import list_candidates
from veilboost_common.data.queries import Queries
from veilboost_common.errors import ProtocolError
from veilboost_common.protocols import paillier
from veilboost_common.protocols.paillier import PAYLOAD_BITS, Packing
from veilboost_common.protocols.product import ProductShape
from veilboost_common.training_options import MAX_ROWS


@pytest.fixture(scope="module")
def one_key():
    return PrivateKey()


@pytest.fixture
def key(one_key, monkeypatch):
    monkeypatch.setattr(paillier, "PrivateKey", lambda: one_key)
    return one_key


def candidates_of(values, bins=4):
    return list_candidates(bin_table(table_of({"x": values}), bins, "quantile", Cache()), bins)


def ciphertexts(frames, kind):
    data = b"".join(frame.payload for frame in frames if frame.kind == kind.name)
    return from_rows(np.frombuffer(data, np.uint8).reshape(-1, CIPHERTEXT_BYTES))


def fix_stride(monkeypatch, stride):
    monkeypatch.setattr(Packing, "cheapest", lambda shape, queries: Packing(shape, queries, stride))


@pytest.mark.parametrize(
    ("rows", "queries", "stride"),
    [(2, 1, 1), (64, 2, 1), (65, 45, 1), (70, 46, 1), (128, 2, 2), (193, 3, 3), (300, 1, 23)],
)
def test_exact_at_the_edges_of_pieces_and_plaintexts(key, monkeypatch, rows, queries, stride):
    monkeypatch.setattr(paillier, "CIPHERTEXTS_AT_ONCE", 64)
    fix_stride(monkeypatch, stride)
    rng = np.random.default_rng(rows)
    values = np.where(np.arange(rows) % 9 == 5, np.nan, rng.normal(size=rows))
    run_product("paillier", candidates_of(values, 6), [random_queries(rng, rows, queries)])


@pytest.mark.parametrize("stride", [1, 2, 7])
def test_exact_when_one_row_fills_the_width_of_a_sum(key, monkeypatch, stride):
    fix_stride(monkeypatch, stride)
    queries = random_queries(np.random.default_rng(0), 60, 1)
    most = (1 << ProductShape(60, 1).share_bits - 1) - 1
    batches = []
    for row, sign in [(0, -1), (1, 1), (6, -1)]:
        pairs = np.zeros_like(queries.pairs)
        pairs[0, row] = most, sign * most
        batches.append(Queries(pairs, queries.source, queries.rows))
    run_product("paillier", candidates_of(np.arange(60.0), 8), batches)


@pytest.mark.parametrize("rows", [1, 10_000, MAX_ROWS])
@pytest.mark.parametrize("candidates", [1, 310, 1 << 19])
def test_every_packing_fits_its_plaintext(rows, candidates):
    shape = ProductShape(rows, candidates)
    for queries in range(1, Packing.batches(shape, 4096)[0].stop + 1):
        packing = Packing.cheapest(shape, queries)
        groups = packing.candidates_per_reply * packing.stride + packing.stride - 1
        assert packing.candidates_per_reply >= 1
        assert groups * packing.group_bits <= PAYLOAD_BITS


def test_messages_hide_zero_queries_and_zero_sums(key):
    queries = random_queries(np.random.default_rng(0), 200, 40)
    nothing = Queries(queries.pairs, queries.source, np.zeros_like(queries.rows))
    asker_saw, answerer_saw = run_product(
        "paillier", candidates_of(np.arange(200.0), 8), [nothing, nothing]
    )
    rows, replies = (
        ciphertexts(answerer_saw, paillier.ROWS),
        ciphertexts(asker_saw, paillier.REPLIES),
    )
    assert len(set(rows)) == len(rows) == 400
    assert key.decrypt(rows[0]) == 0
    # The sums are zero, so the plaintexts are the masks.
    masks = [key.decrypt(reply) for reply in replies]
    assert len(set(masks)) == len(masks) == 14
    assert min(mask.bit_length() for mask in masks) > 2048 - 48
    assert np.mean([gmpy2.popcount(mask) for mask in masks]) == pytest.approx(1024, abs=48)


def test_a_reply_does_not_carry_the_random_factors_of_its_rows(key, monkeypatch):
    """Otherwise the key's owner could test which rows went into it."""
    modulus = key.public.modulus
    monkeypatch.setattr(
        key, "encrypt", lambda plaintexts: [(1 + m * modulus) % modulus**2 for m in plaintexts]
    )
    queries = random_queries(np.random.default_rng(0), 100, 30)
    asker_saw, _ = run_product("paillier", candidates_of(np.arange(100.0)), [queries, queries])
    factors = [reply % modulus for reply in ciphertexts(asker_saw, paillier.REPLIES)]
    assert len({mpz(1), *factors}) == 1 + len(factors) == 7


def test_message_sizes_depend_on_no_secret_and_each_session_has_its_own_key():
    def run(seed):
        rng = np.random.default_rng(seed)
        return run_product(
            "paillier", candidates_of(rng.normal(size=100)), [random_queries(rng, 100, 2)]
        )

    runs = [[frame for frames in run(seed) for frame in frames] for seed in (0, 1)]
    first, second = ([(frame.kind, len(frame.payload)) for frame in frames] for frames in runs)
    assert first == second
    keys = {frame.payload for frames in runs for frame in frames if frame.kind == paillier.KEY.name}
    assert len(keys) == 2


@pytest.mark.parametrize("kind", [paillier.KEY, paillier.ROWS, paillier.REPLIES])
def test_a_message_of_zeros_is_refused(key, monkeypatch, kind):
    send = MemoryChannel.send_array
    monkeypatch.setattr(
        MemoryChannel,
        "send_array",
        lambda channel, sent, array: send(channel, sent, array * 0 if sent == kind else array),
    )
    queries = random_queries(np.random.default_rng(0), 20, 1)
    with pytest.raises(ProtocolError, match="Paillier"):
        run_product("paillier", candidates_of(np.arange(20.0)), [queries])
