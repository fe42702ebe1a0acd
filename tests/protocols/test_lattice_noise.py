"""The lattice product's noise: its size, its bound, and its exact removal."""

import numpy as np
import pytest

from protocols.test_product import plain_sums, run_product
from sharing import additive_shares, run_parties
from tables import random_queries, table_of
from veilboost_common.crypto import ring
from veilboost_common.crypto.bits import signed
from veilboost_common.data.binned import bin_table
from veilboost_common.data.cache import Cache
from veilboost_common.data.candidates import list_candidates
from veilboost_common.protocols import lattice
from veilboost_common.protocols.lattice import DELTA_BITS, NOISE_SIGMAS, Widths, remove_noise
from veilboost_common.protocols.product import ProductShape
from veilboost_common.training_options import MAX_ROWS

QUARTER = 1 << DELTA_BITS - 2


def test_the_parameters_are_those_that_the_security_estimate_assumes():
    assert (ring.DEGREE, ring.BINOMIAL_PAIRS, ring.GAUSSIAN_SIGMA) == (2048, 21, 8)
    assert ring.MODULUS_BITS <= 54 and NOISE_SIGMAS >= 9.5


def test_the_bound_holds_up_to_the_most_rows():
    for rows in np.geomspace(1, MAX_ROWS, 500).round().astype(int).tolist():
        widths = Widths(ProductShape(rows, 1))
        assert widths.modulus <= ring.MODULUS_BITS
        assert NOISE_SIGMAS * widths.noise_sigma(widths.query_dropped) <= QUARTER


@pytest.mark.parametrize("rows", [64, 30_000])
def test_measured_noise_matches_the_formula(rows, monkeypatch):
    """Few rows show the hint's and the pad's noise, and many rows the query's."""
    rng, noisy = np.random.default_rng(0), []

    def recording(party, shares, bits):
        noisy.append(shares.copy())
        return remove_noise(party, shares, bits)

    monkeypatch.setattr(lattice, "remove_noise", recording)
    table = table_of({f"x{n}": rng.random(rows) for n in range(16)})
    candidates = list_candidates(bin_table(table, 2, "quantile", Cache()), 2)
    queries, widths = random_queries(rng, rows, 160), Widths(ProductShape(rows, 16))
    run_product("lattice", candidates, [queries])
    exact = plain_sums(candidates, queries).reshape(noisy[0].shape) << DELTA_BITS
    noise = signed(noisy[0] + noisy[1] - exact.view(np.uint64), widths.modulus)
    # Each candidate has half of the rows on its left.
    sigma = Widths(ProductShape(rows // 2, 16)).noise_sigma(widths.query_dropped)
    assert np.sqrt(np.mean(noise**2.0)) == pytest.approx(sigma, rel=0.15)


@pytest.mark.parametrize("bits", [19, 29])
def test_noise_up_to_a_quarter_of_delta_is_removed_exactly(bits):
    rng, half = np.random.default_rng(bits), 1 << bits - 1
    values = rng.choice([-half, -1, 0, 1, half - 1], 40_000)
    noise = rng.choice([1 - QUARTER, -1, 0, 1, QUARTER - 1], len(values))
    shares = additive_shares(rng, (values << DELTA_BITS) + noise, DELTA_BITS + bits)
    mine, theirs = run_parties(lambda party, side: remove_noise(party, shares[side], bits))
    assert np.array_equal(signed(mine + theirs, bits), values)
