import numpy as np
import pytest

from loopback import run_pair
from veilboost_common.crypto.bits import signed
from veilboost_common.crypto.wide_ring import DEGREE, MODULUS_BITS, Limbs, stacked_products
from veilboost_common.protocols.lattice import NOISE_SIGMAS
from veilboost_common.protocols.ot_setup import start_party
from veilboost_common.protocols.screening import product_shape
from veilboost_common.protocols.stacked_product import StackedAnswerer, StackedAsker, StackedShape
from veilboost_common.screening.engine import terms_of
from veilboost_common.screening_options import MAX_FEATURES, MAX_SAMPLE_ROWS, ScreenOptions
from veilboost_common.training_options import MAX_ROWS


def multiply(shape, matrices, vector):
    """Each matrix's opened products, and the sum of the two roles' noisy shares."""

    def ask(channel):
        role, rounds = StackedAsker(start_party(channel, is_initiator=True), shape, vector), []
        for matrix in matrices:
            role.expect(len(matrix))
            rounds.append((np.concatenate(role._noisy), role.open()))
        return rounds

    def answer(channel):
        role, rounds = StackedAnswerer(start_party(channel, is_initiator=False), shape), []
        for matrix in matrices:
            role.send(role.multiplier.multiply(len(matrix), matrix.__getitem__))
            rounds.append(np.concatenate(role._noisy))
            role.open()
        return rounds

    asked, answered = run_pair(ask, answer)
    return [(opened, own + other) for (own, opened), other in zip(asked, answered, strict=True)]


def of_length(values, length):
    return (values * length / np.linalg.norm(values, axis=-1, keepdims=True)).astype(np.int32)


@pytest.mark.parametrize(
    ("length", "stack"), [(1, 1), (4096, 1), (4097, 2), (700, 8), (150_000, 1), (50, 4096)]
)
def test_the_opened_products_are_exact_at_the_edges_of_pieces_and_of_the_range(length, stack):
    rng, shape = np.random.default_rng(length), StackedShape(length, 5000, 5000, stack)
    vector = of_length(rng.normal(size=length), 5000)
    matrices = [of_length(rng.normal(size=(rows, length)), 5000) for rows in (37, 0, 2)]
    matrices[-1][:] = vector, -vector
    for matrix, (opened, _) in zip(matrices, multiply(shape, matrices, vector), strict=True):
        assert np.array_equal(opened, matrix.astype(np.int64) @ vector)


@pytest.mark.parametrize(("method", "rows"), [("ranks", 3000), ("iv", 3000), ("dcov", 120)])
def test_the_noise_is_as_large_as_planned_when_every_row_has_the_greatest_norm(method, rows):
    shape = product_shape(terms_of(ScreenOptions(method=method)), rows, 2000)
    rng = np.random.default_rng(0)
    matrix = np.rint(rng.choice([-1, 1], (1024, shape.length)) * shape.row_norm / shape.length**0.5)
    ((_, noisy),) = multiply(shape, [matrix.astype(np.int32)], np.zeros(shape.length, np.int64))
    assert signed(noisy, shape.modulus).std() == pytest.approx(shape.noise_sigma, rel=0.2)
    assert NOISE_SIGMAS * shape.noise_sigma < 2**shape.delta_bits / 4


@pytest.mark.parametrize("method", ["ranks", "iv", "dcov"])
def test_every_allowed_job_fits_the_ring(method):
    most = MAX_SAMPLE_ROWS if method == "dcov" else MAX_ROWS
    for rows in np.geomspace(50, most, 40).astype(int).tolist():
        for features in (0, 1, 1000, MAX_FEATURES):
            shape = product_shape(terms_of(ScreenOptions(method=method)), rows, features)
            assert shape.modulus <= MODULUS_BITS


def test_transforms_are_exact_with_the_widest_limbs_and_the_most_blocks():
    rng, blocks, norm = np.random.default_rng(1), 2048, 2**22 - 1
    limbs = Limbs.fitting(MODULUS_BITS, norm)
    row = of_length(rng.normal(size=(1, blocks * DEGREE)), norm)
    public = rng.integers(0, 2**64, (blocks, DEGREE), np.uint64)
    last = limbs.coefficients(stacked_products(row, 1, limbs.spectra(public)))[0, -1]
    assert last == (row[0].astype(np.uint64) * public[:, ::-1].reshape(-1)).sum()
