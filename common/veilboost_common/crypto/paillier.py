"""Paillier's cipher (EUROCRYPT 1999), with encryption made cheap for the key's owner.

A ciphertext is (1 + m n) r^n mod n^2, and nearly all of its cost is the random factor r^n.
Modulo p^2 those factors form a cyclic group of order p - 1, so the owner draws one as a random
power of a fixed generator, by table look-ups. The ciphertexts are distributed as the textbook's.
"""

import math
from collections.abc import Iterable, Sequence

import gmpy2
import numpy as np
from gmpy2 import mpz
from phe import PaillierPrivateKey, PaillierPublicKey

from veilboost_common.arrays import Array, Bytes
from veilboost_common.crypto.randomness import Stream
from veilboost_common.errors import ProtocolError

KEY_BITS = 2048
MODULUS_BYTES = KEY_BITS // 8
CIPHERTEXT_BYTES = 2 * MODULUS_BYTES

_PRIME_BITS = KEY_BITS // 2
_COFACTOR_BITS = 24  # p - 1 is one large prime times a number small enough to factor
_SPARE_BITS = 64  # makes an exponent uniform modulo p - 1 to within 2^-64
_WINDOW_BITS = 9  # wider tables lose to cache misses what they save in products


class PublicKey:
    """Arithmetic on ciphertexts. For one thread."""

    def __init__(self, modulus: mpz) -> None:
        if modulus.bit_length() != KEY_BITS or modulus.is_even():
            raise ProtocolError(f"the partner's Paillier key is not an odd {KEY_BITS}-bit number")
        self.modulus, self.square = modulus, modulus * modulus
        self._stream = Stream()

    def random_plaintext(self) -> mpz:
        return _below(self.modulus, self._stream)

    def random_factor(self) -> mpz:
        """An encryption of zero. A product that includes it shows only its plaintext."""
        return gmpy2.powmod(self.random_plaintext(), self.modulus, self.square)

    def add_plain(self, ciphertext: mpz, plaintext: mpz) -> mpz:
        return ciphertext * (1 + plaintext * self.modulus) % self.square

    def concatenate(self, ciphertexts: Sequence[mpz], bits: int) -> mpz:
        """Encrypts the sum of plaintext i shifted left by i * bits."""
        joined, shift = ciphertexts[-1], mpz(1) << bits
        for ciphertext in reversed(ciphertexts[:-1]):
            joined = gmpy2.powmod(joined, shift, self.square) * ciphertext % self.square
        return joined

    def read(self, rows: Bytes) -> list[mpz]:
        """Ciphertexts from a partner."""
        ciphertexts = from_rows(rows)
        # One gcd of the product finds any that cannot be inverted.
        product = mpz(1)
        for ciphertext in ciphertexts:
            product = product * (ciphertext % self.modulus) % self.modulus
        if max(ciphertexts, default=0) >= self.square or gmpy2.gcd(product, self.modulus) != 1:
            raise ProtocolError("the partner sent an invalid Paillier ciphertext")
        return ciphertexts


class PrivateKey:
    """A fresh key. For one thread."""

    def __init__(self) -> None:
        self._halves = p, q = _Half(), _Half()
        self.public = PublicKey(p.prime * q.prime)
        self._inverse = gmpy2.invert(p.square, q.square)
        textbook = PaillierPublicKey(int(self.public.modulus))
        self._textbook = PaillierPrivateKey(textbook, int(p.prime), int(q.prime))

    def encrypt(self, plaintexts: Sequence[mpz]) -> list[mpz]:
        """Plaintexts may be negative: they count modulo n."""
        p, q = self._halves
        halves = (
            own.encrypt(np.array(plaintexts, object) * other.prime % own.prime)
            for own, other in ((p, q), (q, p))
        )
        return [
            at_p + (at_q - at_p) * self._inverse % q.square * p.square
            for at_p, at_q in zip(*halves, strict=True)
        ]

    def decrypt(self, ciphertext: mpz) -> mpz:
        return mpz(self._textbook.raw_decrypt(int(ciphertext)))


class _Half:
    """One secret prime p, and the powers of a generator of the random factors modulo p^2.

    A power is stored as a and t below p, where it equals a (1 + t p). Multiplying by it then takes
    a half-length product and a sum, since (1 + t p)(1 + u p) = 1 + (t + u) p modulo p^2.
    """

    def __init__(self) -> None:
        self._stream = Stream()
        prime, generator = _prime_and_generator(self._stream)
        self.prime, self.square = prime, prime * prime
        base = gmpy2.powmod(generator, prime, self.square)
        self._tables = []
        for _ in range(math.ceil((_PRIME_BITS + _SPARE_BITS) / _WINDOW_BITS)):
            table = np.empty((2, 1 << _WINDOW_BITS), object)
            power, inverse, step = mpz(1), mpz(1), gmpy2.invert(base, prime)
            for digit in range(1 << _WINDOW_BITS):
                high, table[0, digit] = divmod(power, prime)
                table[1, digit] = high * inverse % prime
                power, inverse = power * base % self.square, inverse * step % prime
            self._tables.append(table)
            base = power

    def encrypt(self, terms: Array) -> Array:
        """Each 1 + term p, times a random factor whose exponent has one digit for each table."""
        products, square = np.ones(len(terms), object), np.array([self.square], object)
        for lows, highs in self._tables:
            digits = self._stream.bytes(2 * len(terms)).view(np.uint16) % len(lows)
            products *= lows[digits]
            products %= square
            terms = terms + highs[digits]
        return products * (1 + terms * self.prime) % square


def to_rows(numbers: Iterable[mpz], size: int) -> Bytes:
    data = b"".join(number.to_bytes(size, "little") for number in numbers)
    return np.frombuffer(data, np.uint8).reshape(-1, size)


def from_rows(rows: Bytes) -> list[mpz]:
    return [mpz.from_bytes(row.tobytes(), "little") for row in rows]


def _below(bound: mpz, stream: Stream) -> mpz:
    return from_rows(stream.bytes(1, bound.bit_length() // 8 + 16))[0] % bound


def _prime_and_generator(stream: Stream) -> tuple[mpz, mpz]:
    """A prime with its top two bits set, and a generator of the units modulo it."""
    least = mpz(1) << (_PRIME_BITS - _COFACTOR_BITS)
    large = gmpy2.next_prime(least + _below(least, stream))
    quarter = mpz(1) << (_PRIME_BITS - 2)
    prime = mpz(0)
    while prime < 3 * quarter or not gmpy2.is_prime(prime, 64):
        cofactor = int((3 * quarter + _below(quarter, stream)) // (2 * large) * 2)
        prime = cofactor * large + 1
    divisors = [d for d in range(1, math.isqrt(cofactor) + 1) if cofactor % d == 0]
    divisors += [cofactor // divisor for divisor in divisors]
    factors = [large, *filter(gmpy2.is_prime, divisors)]
    while True:
        generator = 1 + _below(prime - 1, stream)
        if all(gmpy2.powmod(generator, (prime - 1) // factor, prime) != 1 for factor in factors):
            return prime, generator
