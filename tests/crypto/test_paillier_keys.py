import gmpy2
import phe
import pytest
from gmpy2 import mpz

from veilboost_common.crypto import paillier
from veilboost_common.crypto.randomness import Stream
from veilboost_common.errors import ProtocolError


@pytest.fixture(scope="module")
def key():
    return paillier.PrivateKey()


def test_phe_decrypts_what_the_tables_encrypt(key):
    modulus = key.public.modulus
    plaintexts = [mpz(0), mpz(1), mpz(-1), modulus - 1, mpz(3) ** 1200]
    assert modulus.bit_length() == 2048
    assert [key.decrypt(c) for c in key.encrypt(plaintexts)] == [m % modulus for m in plaintexts]


def test_arithmetic_agrees_with_phe_ciphertexts(key):
    textbook = phe.PaillierPublicKey(int(key.public.modulus))
    parts = [mpz(textbook.raw_encrypt(number)) for number in (5, 6, 7)]
    joined = key.public.add_plain(key.public.concatenate(parts, 8), mpz(0x10))
    assert key.decrypt(joined * key.public.random_factor() % key.public.square) == 0x070615


def test_random_factors_never_repeat_and_are_independent_at_the_two_primes(key):
    ciphertexts = key.encrypt([mpz(0)] * 400)
    assert len(set(ciphertexts)) == 400
    characters = {
        tuple(gmpy2.legendre(ciphertext, half.prime) for half in key._halves)
        for ciphertext in ciphertexts
    }
    assert len(characters) == 4


@pytest.mark.parametrize("seed", range(12))
def test_the_generator_reaches_every_unit(monkeypatch, seed):
    monkeypatch.setattr(paillier, "_PRIME_BITS", 17)
    monkeypatch.setattr(paillier, "_COFACTOR_BITS", 11)
    prime, generator = paillier._prime_and_generator(Stream(bytes([seed]) * 16))
    assert prime >> 15 == 0b11
    assert len({pow(generator, power, prime) for power in range(prime)}) == prime - 1


def test_the_tables_hold_the_powers_of_one_base(key):
    half = key._halves[0]

    def entry(table, digit):
        low, high = half._tables[table][:, digit]
        return low * (1 + high * half.prime) % half.square

    base, last = entry(0, 1), len(half._tables) - 1
    assert (last + 1) * paillier._WINDOW_BITS >= 1024 + 64
    assert pow(base, half.prime - 1, half.square) == 1
    for table, digit in [(0, 0), (0, 511), (1, 1), (last, 300)]:
        exponent = digit << table * paillier._WINDOW_BITS
        assert entry(table, digit) == pow(base, exponent, half.square)


@pytest.mark.parametrize("modulus", [0, 2**1024 - 1, 2**2047 - 1, 2**2047 + 2])
def test_a_short_or_even_key_is_refused(modulus):
    with pytest.raises(ProtocolError, match="2048-bit"):
        paillier.PublicKey(mpz(modulus))


def test_numbers_that_are_not_ciphertexts_are_refused(key):
    public, (good,) = key.public, key.encrypt([mpz(1)])
    for bad in (mpz(0), public.modulus, key._halves[0].prime, public.square + 1):
        rows = paillier.to_rows([good, bad], paillier.CIPHERTEXT_BYTES)
        with pytest.raises(ProtocolError, match="invalid Paillier ciphertext"):
            public.read(rows)
