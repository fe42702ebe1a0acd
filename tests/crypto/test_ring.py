import numpy as np
import pytest
from scipy import stats

from veilboost_common.crypto import ring
from veilboost_common.crypto.bits import low, signed
from veilboost_common.crypto.randomness import Permutation, Stream, derive_key
from veilboost_common.crypto.ring import DEGREE, MODULUS_BITS

U = np.uint64
KEY = bytes(range(16))


def schoolbook(a, b):
    """In Z[X]/(X^k + 1), mod 2^64."""
    full = np.append(np.convolve(a, b.astype(np.int64).view(U)), U(0))
    return full[:DEGREE] - full[DEGREE:]


SMALL = {
    "binomial": lambda: ring.binomial(Stream(KEY), DEGREE),
    "gaussian": lambda: ring.gaussian(Stream(KEY), DEGREE),
    "largest": lambda: np.full(DEGREE, 10 * ring.GAUSSIAN_SIGMA),
    "alternating": lambda: np.resize([80, -80], DEGREE),
    "last power": lambda: np.eye(1, DEGREE, DEGREE - 1, np.int64)[0],
}


@pytest.mark.parametrize("kind", SMALL)
def test_products_equal_schoolbook_arithmetic(kind):
    spectra, small = ring.uniform_spectra(KEY, 3), SMALL[kind]()
    products = ring.backward(spectra * ring.forward(small))
    for public, product in zip(ring.backward(spectra), products, strict=True):
        assert not low(product - schoolbook(public, small), MODULUS_BITS).any()


def test_every_bit_of_a_public_polynomial_is_balanced():
    words = ring.backward(ring.uniform_spectra(KEY, 32)).reshape(-1, 1)
    ones = (words >> np.arange(MODULUS_BITS, dtype=U) & U(1)).mean(0)
    assert np.abs(ones - 0.5).max() < 0.01


@pytest.mark.parametrize(
    ("sampler", "reach", "weight"),
    [
        (ring.binomial, 13, lambda x: stats.binom.pmf(x + 21, 42, 0.5)),
        (ring.gaussian, 32, lambda x: np.exp(-x * x / 128)),
    ],
)
def test_samplers_have_their_stated_distributions(sampler, reach, weight):
    samples, values = sampler(Stream(KEY), 1 << 21).astype(np.int64), np.arange(-100, 101)
    counts = np.bincount(samples.clip(-reach, reach) + reach)
    expected = np.bincount(values.clip(-reach, reach) + reach, weight(values))
    assert stats.chisquare(counts, expected * (len(samples) / expected.sum())).pvalue > 1e-4
    assert abs(np.corrcoef(samples[1:], samples[:-1])[0, 1]) < 0.003


def test_the_gaussian_table_ends_in_its_tails():
    class Extremes:
        def words(self, count):
            return np.array([0, 1, 2**64 - 2, 2**64 - 1], U)

    samples = ring.gaussian(Extremes(), 4)
    assert (np.sign(samples) == [-1, -1, 1, 1]).all()
    assert (np.abs(samples) >= 8.5 * 8).all() and (np.abs(samples) <= 10 * 8).all()


@pytest.mark.parametrize("bits", [1, 2, 7, 12])
def test_dropping_low_bits_rounds_without_bias(bits):
    values = np.arange(-(4 << bits), 4 << bits)
    words = values.view(U).copy()
    ring.drop_low_bits(words, bits)
    assert np.array_equal(signed(words, 64 - bits), np.rint(values / 2**bits))


def test_streams_are_aes_in_counter_mode():
    # The example of FIPS 197, appendix C.1.
    block = np.frombuffer(bytes.fromhex("00112233445566778899aabbccddeeff"), np.uint8)
    assert bytes(Permutation(KEY)(block)).hex() == "69c4e0d86a7b0430d8cdb78070b4c55a"
    counters = np.zeros((40_000, 2), ">u8")
    counters[:, 1] = np.arange(len(counters))
    stream = Stream(KEY)
    pieces = [stream.bytes(size) for size in (1, 30, 600_001, 39_968)]
    assert b"".join(map(bytes, pieces)) == Permutation(KEY)(counters).tobytes()


def test_unkeyed_streams_ignore_numpys_seed_and_keys_separate_their_parts():
    def draw():
        np.random.seed(0)
        return bytes(Stream().bytes(16))

    assert draw() != draw()
    assert len({derive_key("ab", "c"), derive_key("a", "bc"), derive_key("abc", "")}) == 3
