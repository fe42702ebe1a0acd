import numpy as np
import pytest

from sharing import random_words
from veilboost_common.crypto.bits import low, pack, packed_words, signed, transpose, unpack


def test_packing_equals_big_integer_arithmetic_at_every_width():
    rng = np.random.default_rng(0)
    for bits in range(1, 65):
        for count in (0, 1, 63, 64, 65, 131):
            values = random_words(rng, count)
            packed = pack(values, bits)
            expected = sum(int(v) % (1 << bits) << bits * i for i, v in enumerate(values))
            assert len(packed) == packed_words(count, bits)
            assert int.from_bytes(packed.tobytes(), "little") == expected
            assert np.array_equal(unpack(packed, bits, count), low(values, bits))


@pytest.mark.parametrize("words", [0, 1, 3])
def test_unpacking_refuses_the_wrong_number_of_words(words):
    with pytest.raises(ValueError, match="do not match"):
        unpack(np.zeros(words, np.uint64), 10, 10)


@pytest.mark.parametrize("bits", [1, 16, 29, 64])
def test_signed_values_lie_nearest_zero(bits):
    words, half = random_words(np.random.default_rng(bits), 200), 1 << bits - 1
    assert signed(words, bits).tolist() == [(int(w) + half) % (2 * half) - half for w in words]


@pytest.mark.parametrize("shape", [(64, 1), (128, 31), (192, 33), (64, 100)])
def test_transposing_equals_numpys(shape):
    def flags(words):
        return np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")

    planes = random_words(np.random.default_rng(0), shape)
    assert np.array_equal(flags(transpose(planes)), flags(planes).T)
