"""The secure product on ring-LWE (Couteau and Zarezadeh, ePrint 2023/072; SimplePIR's hint).

    hint, once   participant sends  H = B A + Z A0 + E
    query        initiator sends    u = A s + e + delta g  and  v = A0 s + e0
    shares       participant keeps  B u + Z v;  initiator keeps  -H s

The shares add up to delta B g plus noise, which one OT removes exactly. No noisy value is ever
opened, so nothing more is learned about Z and E, and a hint serves any number of queries and jobs.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from veilboost_common.arrays import Array, Words, aligned_zeros, in_parallel, kernel, spans
from veilboost_common.crypto import ring
from veilboost_common.crypto.bits import pack, packed_words, signed, unpack
from veilboost_common.crypto.randomness import KEY_BYTES, Stream, derive_key, fresh_key
from veilboost_common.crypto.ring import DEGREE
from veilboost_common.data.cache import Cache
from veilboost_common.data.candidates import Candidates
from veilboost_common.data.hint_rows import listed_times_public
from veilboost_common.data.histogram import LANE_COUNTS, lane_histogram
from veilboost_common.data.queries import Queries
from veilboost_common.protocols.channel import Bulk, Channel
from veilboost_common.protocols.gates import scale
from veilboost_common.protocols.lanes import Lane, Steps, lane_spans, run_lanes
from veilboost_common.protocols.ot_setup import Party
from veilboost_common.protocols.product import ProductShape

U = np.uint64

DELTA_BITS = 24
HINT_DROPPED_BITS = 12
PAD_DROPPED_BITS = 10  # of v; what is left keeps Z v inside float64's integers
NOISE_SIGMAS = 9.5  # noise must stay under delta / 4; this leaves a chance of 2^-64 a sum
_PADS_AT_ONCE = 64  # secrets are drawn ahead, so that H s and Z v are matrix products
_HINT_ROWS = 128  # candidates in one piece of the hint
_BLOCKS = 16  # polynomials in one piece of a query
_QUERIES = LANE_COUNTS[-1] // 2

_OFFER = Bulk("lattice.offer", np.uint8)  # a kept hint's name, and a share of a new seed
_ANSWER = Bulk("lattice.answer", np.uint8)  # the same name if both have it, or the other share
_HINT = Bulk("lattice.hint", np.uint64)
_PADS = Bulk("lattice.pads", np.uint64)
_QUERY = Bulk("lattice.query", np.uint64)


@dataclass(frozen=True)
class Widths:
    """How many bits of each word travel."""

    shape: ProductShape

    @property
    def modulus(self) -> int:
        return DELTA_BITS + self.shape.share_bits

    @property
    def hint(self) -> int:
        return self.modulus - HINT_DROPPED_BITS

    @property
    def pad(self) -> int:
        return self.modulus - PAD_DROPPED_BITS

    @property
    def query_dropped(self) -> int:
        limit = 2 ** (DELTA_BITS - 2) / NOISE_SIGMAS
        return max(bits for bits in range(1, DELTA_BITS) if self.noise_sigma(bits) <= limit)

    @property
    def query(self) -> int:
        return self.modulus - self.query_dropped

    def noise_sigma(self, query_dropped: int) -> float:
        """For a candidate with every row on its left."""
        small, wide = ring.BINOMIAL_PAIRS / 2, ring.GAUSSIAN_SIGMA**2
        in_hint = DEGREE * small * (wide + 4**HINT_DROPPED_BITS / 12)
        in_pad = DEGREE * wide * (small + 4**PAD_DROPPED_BITS / 12)
        return math.sqrt(in_hint + in_pad + self.shape.rows * (small + 4**query_dropped / 12))


class _Role:
    """What the two roles do alike."""

    def __init__(self, party: Party, shape: ProductShape) -> None:
        self._party, self._channel, self._shape = party, party.channel, shape
        self._widths, self._blocks = Widths(shape), -(-shape.rows // DEGREE)
        self._hint_pieces = spans(shape.candidates, _HINT_ROWS)
        self._offsets = np.empty((0, shape.candidates), U)  # -H s or Z v for each unused secret

    def _public(self, seed: bytes) -> tuple[Array, Array]:
        """A0, and the blocks of A."""
        spectra = ring.uniform_spectra(seed, 1 + self._blocks)
        return spectra[0], spectra[1:]

    def _draw_pads(self) -> Words:
        raise NotImplementedError

    def _take_offsets(self, count: int) -> Words:
        if len(self._offsets) < count:
            self._offsets = np.concatenate([self._offsets, self._draw_pads()])
        taken, self._offsets = self._offsets[:count], self._offsets[count:]
        return taken

    def _times_pads(self, rows: Callable[[slice], Array], pads: Array) -> Words:
        """Exact, since every partial sum stays below 2^53."""
        vectors = pads.astype(np.float64)
        parts = in_parallel(lambda p: vectors @ rows(p).astype(np.float64).T, self._hint_pieces)
        return np.concatenate(parts, axis=1).astype(np.int64).view(U)

    def _rows_in(self, blocks: slice) -> int:
        return min(self._shape.rows, blocks.stop * DEGREE) - blocks.start * DEGREE

    def _exact(self, noisy: list[Words]) -> Words:
        exact = remove_noise(self._party, np.concatenate(noisy), self._shape.share_bits)
        return exact.reshape(-1, 2, self._shape.candidates)


class LatticeAsker(_Role):
    def __init__(self, party: Party, shape: ProductShape, cache: Cache) -> None:
        super().__init__(party, shape)
        kept_name, their_seed = map(bytes, self._channel.receive_array(_OFFER, 2, KEY_BYTES))
        stored = cache.load(self._cache_key(kept_name))
        if stored:
            seed = kept_name
            _send_keys(self._channel, _ANSWER, kept_name)
        else:
            own_seed = fresh_key()
            _send_keys(self._channel, _ANSWER, own_seed)
            seed = derive_key(their_seed, own_seed)
            words = packed_words(DEGREE, self._widths.hint)
            stored = {"hint": np.empty((shape.candidates, words), U)}
            for piece in self._hint_pieces:
                rows = stored["hint"][piece]
                rows[:] = self._channel.receive_array(_HINT, *rows.shape)
            cache.save(self._cache_key(seed), stored)
        self._hint = stored["hint"]
        self._pad_spectra, self._spectra = self._public(seed)
        self._secrets = np.empty((0, DEGREE // 2), np.complex128)

    def shares(self, queries: Queries) -> Words:
        noisy = []
        for batch in spans(len(queries), _QUERIES):
            count = 2 * (batch.stop - batch.start)
            noisy.append(self._take_offsets(count))
            secrets, self._secrets = self._secrets[:count], self._secrets[count:]
            for blocks in spans(self._blocks, _BLOCKS):
                self._send_piece(queries[batch], secrets, blocks)
        return self._exact(noisy)

    def _send_piece(self, queries: Queries, secrets: Array, blocks: slice) -> None:
        dropped, bits, first = self._widths.query_dropped, self._widths.query, blocks.start * DEGREE

        def mask(vector: int) -> Words:
            words = ring.backward(self._spectra[blocks] * secrets[vector]).reshape(-1)
            words = words[: self._rows_in(blocks)]
            query, half = divmod(vector, 2)
            pairs, members = queries.pairs[queries.source[query], first:], queries.rows[query]
            noise = ring.binomial(Stream(), len(words))
            _add_message(words, noise, pairs.reshape(-1), half, members[first // 64 :])
            ring.drop_low_bits(words, dropped)
            return pack(words, bits)

        self._channel.send_array(_QUERY, np.stack(in_parallel(mask, range(len(secrets)))))

    def _draw_pads(self) -> Words:
        stream = Stream()
        secrets = ring.binomial(stream, _PADS_AT_ONCE, DEGREE)
        spectra = ring.forward(secrets)
        pads = ring.backward(self._pad_spectra * spectra[:, None])
        pads += ring.binomial(stream, *pads.shape).view(U)
        ring.drop_low_bits(pads.reshape(-1), PAD_DROPPED_BITS)
        self._channel.send_array(_PADS, pack(pads, self._widths.pad))
        self._secrets = np.concatenate([self._secrets, spectra])

        def hint_rows(piece: slice) -> Array:
            packed, bits = self._hint[piece], self._widths.hint
            return signed(unpack(packed, bits, len(packed) * DEGREE), bits).reshape(-1, DEGREE)

        return self._times_pads(hint_rows, -secrets) << U(HINT_DROPPED_BITS)

    def _cache_key(self, seed: bytes) -> bytes:
        return derive_key("hint", seed, self._shape.rows, self._shape.candidates)


class LatticeAnswerer(_Role):
    """`cache` must serve one partner only: a kept hint's name tells that the data is unchanged."""

    def __init__(self, party: Party, candidates: Candidates, cache: Cache) -> None:
        super().__init__(party, ProductShape(candidates.table.rows, len(candidates)))
        self._candidates = candidates
        # Z must never meet another matrix, so it is kept under a hash of this one.
        matrix = candidates.table.digest, candidates.table.rows, candidates.listed.tobytes()
        key, own_seed = derive_key("hint secret", *matrix), fresh_key()
        stored = cache.load(key)
        seed, secret = map(bytes, stored["keys"]) if stored else (fresh_key(), b"")
        _send_keys(self._channel, _OFFER, seed, own_seed)
        answer = bytes(self._channel.receive_array(_ANSWER, KEY_BYTES))
        if stored and answer == seed:
            self._secret_rows = self._draw_secret_rows(secret)
            return
        seed, secret = derive_key(own_seed, answer), fresh_key()
        self._secret_rows = self._draw_secret_rows(secret)
        for packed in self._make_hint(seed):
            self._channel.send_array(_HINT, packed)
        cache.save(key, {"keys": np.frombuffer(seed + secret, np.uint8).reshape(2, -1)})

    def shares(self, queries: int) -> Words:
        noisy = []
        for batch in spans(queries, _QUERIES):
            count = 2 * (batch.stop - batch.start)
            offsets = self._take_offsets(count)
            histogram = lane_histogram(self._candidates.table, count)
            for blocks in spans(self._blocks, _BLOCKS):
                histogram.add(self._receive_piece(count, histogram.lanes, blocks), blocks.start)
            sums = self._candidates.left_sums(histogram.sums()[:count])
            noisy.append((sums << U(self._widths.query_dropped)) + offsets)
        return self._exact(noisy)

    def _receive_piece(self, count: int, lanes: int, blocks: slice) -> Words:
        rows, bits = self._rows_in(blocks), self._widths.query
        packed = self._channel.receive_array(_QUERY, count, packed_words(rows, bits))
        words = aligned_zeros((blocks.stop - blocks.start) * DEGREE, lanes)
        _interleave(np.stack([unpack(vector, bits, rows) for vector in packed]), words)
        return words

    def _draw_pads(self) -> Words:
        bits, count = self._widths.pad, _PADS_AT_ONCE * DEGREE
        pads = unpack(self._channel.receive_array(_PADS, packed_words(count, bits)), bits, count)
        pads = signed(pads, bits).reshape(-1, DEGREE)
        return self._times_pads(self._secret_rows.__getitem__, pads) << U(PAD_DROPPED_BITS)

    def _draw_secret_rows(self, secret: bytes) -> Array:
        rows = np.empty((self._shape.candidates, DEGREE), np.int8)

        def draw(piece: slice) -> None:
            rows[piece] = ring.gaussian(Stream(derive_key(secret, piece.start)), *rows[piece].shape)

        in_parallel(draw, self._hint_pieces)
        return rows

    def _make_hint(self, seed: bytes) -> Iterator[Words]:
        pad_spectra, spectra = (np.conj(part) for part in self._public(seed))
        table, listed = self._candidates.table, self._candidates.listed
        spectra = table.runner.share(spectra)

        def make(piece: slice) -> Words:
            hint = ring.backward(ring.forward(self._secret_rows[piece])[:, None] * pad_spectra)
            hint += ring.gaussian(Stream(), *hint.shape).astype(np.int64).view(U)
            hint += products[piece.start - batch.start : piece.stop - batch.start]
            ring.drop_low_bits(hint.reshape(-1), HINT_DROPPED_BITS)
            return pack(hint, self._widths.hint)

        for batch in spans(self._shape.candidates, 16 * _HINT_ROWS):
            products = listed_times_public(table, listed[batch], spectra)
            pieces = [p for p in self._hint_pieces if batch.start <= p.start < batch.stop]
            yield from in_parallel(make, pieces)


def remove_noise(party: Party, noisy: Words, bits: int, delta_bits: int = DELTA_BITS) -> Words:
    """From shares of delta x + noise, with |noise| < delta / 4, to shares of x mod 2^bits.

    With delta / 4 added, the top bit below delta is zero in the sum. So the low parts carried
    exactly if either share has that bit, and a OR b = a + (a XOR b)(1 - a) takes one OT.
    The initiator asks, since it has its share first: the request then travels with the query.
    """
    shifted = noisy.reshape(-1) + U(party.is_initiator << delta_bits - 2)

    def circuit(lane: Lane, part: slice) -> Steps[Words]:
        guard = shifted[part] >> U(delta_bits - 1) & U(1)
        carry = yield from scale(lane, guard, guard ^ U(1), bits, by_initiator=False)
        return (shifted[part] >> U(delta_bits)) + carry + guard * U(not party.is_initiator)

    parts = run_lanes(party, circuit, lane_spans(len(shifted), 1 << 14, 1 << 17))
    return np.concatenate(parts).reshape(noisy.shape)


def _send_keys(channel: Channel, kind: Bulk, *keys: bytes) -> None:
    channel.send_array(kind, np.frombuffer(b"".join(keys), np.uint8))


@kernel
def _add_message(words: Words, noise: Array, pairs: Array, half: int, members: Words) -> None:
    for row in range(len(words)):
        inside = np.int64(members[U(row >> 6)] >> U(row & 63) & U(1))
        words[row] += U(noise[row] + ((pairs[U(2 * row + half)] & -inside) << DELTA_BITS))


@kernel
def _interleave(vectors: Words, words: Words) -> None:
    for start in range(0, vectors.shape[1], 64):
        for lane in range(len(vectors)):
            for row in range(start, min(start + 64, vectors.shape[1])):
                words[U(row), U(lane)] = vectors[U(lane), U(row)]
