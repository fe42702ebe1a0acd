"""The lattice product of one vector with fixed-point rows, each of which is used once.

    query, once   initiator sends    u = A s + e + delta y  and  v = A0 s + e0
    hint          participant sends  H = b A + Z A0 + E,  for each stack of rows
    shares        participant keeps  b u + Z v;  initiator keeps  -H s

A polynomial b holds a stretch of each of several rows, end to end, and y holds the same stretch of
the vector backwards. So the last coefficient of each row's place in b y is its inner product, and
one hint serves the whole stack. Those coefficients alone lose their noise, exactly, and are then
opened to the initiator. No noisy value is ever opened.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from veilboost_common.arrays import THREADS, Array, Integers, Words, in_parallel, spans
from veilboost_common.crypto import ring
from veilboost_common.crypto.bits import pack, packed_words, signed, unpack
from veilboost_common.crypto.randomness import KEY_BYTES, Stream, derive_key, fresh_key
from veilboost_common.crypto.wide_ring import DEGREE, MODULUS_BITS, Limbs, stacked_products
from veilboost_common.protocols.channel import Bulk
from veilboost_common.protocols.lattice import NOISE_SIGMAS, remove_noise
from veilboost_common.protocols.ot_setup import Party

U = np.uint64

HINT_DROPPED_BITS = 8
_BLOCKS = 32  # polynomials in one piece of the query
_HINTS = 4  # made together, so that the query's spectra are fetched from memory less often
_PIECES = min(2 * THREADS, 8)

_SEED = Bulk("stacked.seed", np.uint8)
_QUERY = Bulk("stacked.query", np.uint64)
_HINT = Bulk("stacked.hint", np.uint64)
_SHARES = Bulk("stacked.shares", np.uint64)

# The rows in a range, as a C-ordered int32 matrix. It is called on several threads.
Rows = Callable[[slice], Array]
# Of one piece of rows: the packed hints, and the participant's noisy shares.
Product = tuple[Words, Words]


@dataclass(frozen=True)
class StackedShape:
    """Public bounds, which fix the size of every message."""

    length: int
    row_norm: float
    vector_norm: float
    stack: int = 1

    def for_rows(self, rows: int) -> "StackedShape":
        """Stack as suits about this many rows: the query grows as the hints shrink."""
        stack = 1
        while stack < DEGREE and 16 * stack**2 * self.length <= rows * DEGREE:
            if self._stacking(2 * stack).modulus > MODULUS_BITS:
                break
            stack *= 2
        return self._stacking(stack)

    @property
    def stretch(self) -> int:
        return DEGREE // self.stack

    @property
    def blocks(self) -> int:
        return -(-self.length // self.stretch)

    @property
    def noise_sigma(self) -> float:
        """Of b e + Z e0 - E s and the hint's rounding, when every row has the greatest norm."""
        small, wide = ring.BINOMIAL_PAIRS / 2, ring.GAUSSIAN_SIGMA**2
        in_hint = DEGREE * (2 * wide + 4**HINT_DROPPED_BITS / 12)
        return math.sqrt(small * (self.stack * self.row_norm**2 + in_hint))

    @property
    def delta_bits(self) -> int:
        return int(4 * NOISE_SIGMAS * self.noise_sigma).bit_length()

    @property
    def sum_bits(self) -> int:
        return int(self.row_norm * self.vector_norm).bit_length() + 1

    @property
    def modulus(self) -> int:
        return self.delta_bits + self.sum_bits

    @cached_property
    def limbs(self) -> Limbs:
        return Limbs.fitting(self.modulus, self.noise_sigma / math.sqrt(ring.BINOMIAL_PAIRS / 2))

    @property
    def hint_bits(self) -> int:
        return self.modulus - HINT_DROPPED_BITS

    @property
    def piece_rows(self) -> int:
        """The rows whose hints travel in one message."""
        return _HINTS * self.stack

    def inner_products(self, polynomials: Words, piece: slice) -> Words:
        stretch = self.stretch
        return polynomials[:, stretch - 1 :: stretch].flatten()[: piece.stop - piece.start]

    def _stacking(self, stack: int) -> "StackedShape":
        return StackedShape(self.length, self.row_norm, self.vector_norm, stack)


class _Role:
    """What the two roles do alike."""

    def __init__(self, party: Party, shape: StackedShape) -> None:
        if shape.modulus > MODULUS_BITS:
            raise ValueError("the sums and their noise do not fit the ring")
        self._party, self._channel, self._shape = party, party.channel, shape
        self._limbs, self._hint_bits = shape.limbs, shape.hint_bits
        # Block 0 is A0, with no part of the vector.
        self._query_pieces = spans(1 + shape.blocks, _BLOCKS)
        self._noisy = [np.empty(0, U)]
        own = fresh_key()
        self._channel.send_array(_SEED, np.frombuffer(own, np.uint8))
        self._public = Stream(
            derive_key(*sorted([own, bytes(self._channel.receive_array(_SEED, KEY_BYTES))]))
        )

    def _next_public(self, piece: slice) -> Array:
        return self._limbs.spectra(self._public.words(piece.stop - piece.start, DEGREE))

    def _exact_shares(self) -> Words:
        noisy, self._noisy = np.concatenate(self._noisy), self._noisy[:1]
        if not len(noisy):
            return noisy
        return remove_noise(self._party, noisy, self._shape.sum_bits, self._shape.delta_bits)


class StackedAsker(_Role):
    def __init__(self, party: Party, shape: StackedShape, vector: Array) -> None:
        super().__init__(party, shape)
        stream = Stream()
        self._secret = ring.forward(ring.binomial(stream, DEGREE))
        stretches = np.zeros((1 + shape.blocks, shape.stretch), np.int64)
        stretches[1:].reshape(-1)[: shape.length] = vector
        for piece in self._query_pieces:
            query = self._limbs.coefficients(self._next_public(piece) * self._secret)
            query += ring.binomial(stream, *query.shape).view(U)
            query[:, : shape.stretch] += stretches[piece, ::-1].astype(U) << U(shape.delta_bits)
            self._channel.send_array(_QUERY, pack(query, shape.modulus))

    def expect(self, rows: int) -> None:
        """Take the hints of the partner's `send`."""
        for piece in spans(rows, self._shape.piece_rows):
            count = -(-(piece.stop - piece.start) // self._shape.stack) * DEGREE
            packed = self._channel.receive_array(_HINT, packed_words(count, self._hint_bits))
            hints = unpack(packed, self._hint_bits, count).reshape(-1, DEGREE)
            spectra = self._limbs.spectra(hints << U(HINT_DROPPED_BITS))
            products = self._limbs.coefficients(spectra * -self._secret)
            self._noisy.append(self._shape.inner_products(products, piece))

    def open(self) -> Integers:
        """The inner products of all rows since the last call."""
        own, bits = self._exact_shares(), self._shape.sum_bits
        packed = self._channel.receive_array(_SHARES, packed_words(len(own), bits))
        return signed(own + unpack(packed, bits, len(own)), bits)


@dataclass(frozen=True)
class Multiplier:
    """The participant's heavy step, apart from the channel so that it can run elsewhere."""

    shape: StackedShape
    factors: Array  # the limbs of A and then of u, so that one transform of a row serves both

    def multiply(self, count: int, rows: Rows) -> Iterator[Product]:
        """No row may be longer than the shape's `row_norm`."""
        shape, factors = self.shape, self.factors

        def make(piece: slice) -> Product:
            stream = Stream()
            totals = stacked_products(rows(piece), shape.stack, factors[1:])
            secrets = ring.gaussian(stream, len(totals), 1, DEGREE)
            totals += ring.forward(secrets) * factors[0]
            hints, products = map(shape.limbs.coefficients, np.split(totals, 2, axis=1))
            hints += ring.gaussian(stream, *hints.shape).astype(np.int64).view(U)
            ring.drop_low_bits(hints.reshape(-1), HINT_DROPPED_BITS)
            return pack(hints, shape.hint_bits), shape.inner_products(products, piece)

        pieces = spans(count, shape.piece_rows)
        for some in spans(len(pieces), _PIECES):
            yield from in_parallel(make, pieces[some])


class StackedAnswerer(_Role):
    def __init__(self, party: Party, shape: StackedShape) -> None:
        super().__init__(party, shape)
        limbs = self._limbs.count
        factors = np.empty((1 + shape.blocks, 2 * limbs, DEGREE // 2), np.complex128)
        for piece in self._query_pieces:
            factors[piece, :limbs] = self._next_public(piece)
            count = (piece.stop - piece.start) * DEGREE
            packed = self._channel.receive_array(_QUERY, packed_words(count, shape.modulus))
            query = unpack(packed, shape.modulus, count).reshape(-1, DEGREE)
            factors[piece, limbs:] = self._limbs.spectra(query)
        self.multiplier = Multiplier(shape, factors)

    def send(self, products: Iterable[Product]) -> None:
        for hints, shares in products:
            self._channel.send_array(_HINT, hints)
            self._noisy.append(shares)

    def open(self) -> None:
        self._channel.send_array(_SHARES, pack(self._exact_shares(), self._shape.sum_bits))
