"""The contract that every cipher keeps."""

import numpy as np
import pytest

from loopback import run_pair
from tables import mixed_columns, random_queries, table_of
from veilboost_common.crypto.bits import signed
from veilboost_common.data.binned import bin_table
from veilboost_common.data.cache import Cache
from veilboost_common.data.candidates import list_candidates
from veilboost_common.data.histogram import pair_histogram
from veilboost_common.protocols.ciphers import CIPHERS
from veilboost_common.protocols.ot_setup import start_party
from veilboost_common.protocols.product import ProductShape
from veilboost_common.row_sets import to_flags


def example(rows, seed=0, bins=8):
    rng = np.random.default_rng(seed)
    table = bin_table(table_of(mixed_columns(rng, rows)), bins, "quantile", Cache())
    return rng, list_candidates(table, bins)


def plain_sums(candidates, queries):
    rows = candidates.table.rows
    matrix = np.array([to_flags(candidates.left_rows(i), rows) for i in range(len(candidates))])
    return (queries.dense(rows).astype(float) @ matrix.T).astype(np.int64)


def run_product(cipher, candidates, batches, caches=None):
    """Returns each role's shares of each batch, and the frames that it received."""
    shape = ProductShape(candidates.table.rows, len(candidates))
    near, far = caches or (Cache(), Cache())

    def ask(channel):
        role = CIPHERS[cipher].asker(start_party(channel, is_initiator=True), shape, near)
        return [role.shares(queries) for queries in batches], channel.seen

    def answer(channel):
        role = CIPHERS[cipher].answerer(start_party(channel, is_initiator=False), candidates, far)
        return [role.shares(len(queries)) for queries in batches], channel.seen

    (mine, asker_saw), (theirs, answerer_saw) = run_pair(ask, answer, record=True)
    for queries, one, other in zip(batches, mine, theirs, strict=True):
        assert np.array_equal(
            signed(one + other, shape.share_bits), plain_sums(candidates, queries)
        )
    return asker_saw, answerer_saw


@pytest.mark.parametrize("cipher", CIPHERS)
def test_shares_add_up_to_the_left_sums(cipher):
    rng, candidates = example(300)
    run_product(cipher, candidates, [random_queries(rng, 300, count) for count in (1, 3, 35)])


@pytest.mark.parametrize("rows", [2, 2048, 2049, 35_000])
def test_the_lattice_product_at_the_edges_of_its_pieces(rows):
    rng, candidates = example(rows)
    run_product("lattice", candidates, [random_queries(rng, rows, count) for count in (2, 9)])


def test_the_owners_histogram_equals_the_matrix_product():
    rng, candidates = example(5000)
    queries = random_queries(rng, 5000, 5)
    sums = candidates.left_sums(pair_histogram(candidates.table, queries))
    assert np.array_equal(sums, plain_sums(candidates, queries))


def test_a_hint_is_reused_only_for_the_same_matrix_when_both_keep_it(tmp_path):
    def sends_hint(seed, near):
        rng, candidates = example(300, seed)
        caches = Cache(tmp_path / near), Cache(tmp_path / "far")
        seen, _ = run_product("lattice", candidates, [random_queries(rng, 300, 1)], caches)
        return any(frame.kind == "lattice.hint" for frame in seen)

    runs = [(0, "near"), (0, "near"), (1, "near"), (0, "near"), (0, "emptied")]
    assert [sends_hint(*run) for run in runs] == [True, False, True, False, True]
