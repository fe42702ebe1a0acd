"""The secure product on Paillier's cipher. docs/paillier.md has the argument.

The initiator encrypts its rows. The participant multiplies them together by cell, packs the
candidates' sums into replies, and adds a uniform mask to each. The initiator's shares are the
slots of a decrypted reply, and the participant's are those of its mask, negated.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import gmpy2
import numpy as np
from gmpy2 import mpz

from veilboost_common.arrays import Words, spans
from veilboost_common.crypto.paillier import (
    CIPHERTEXT_BYTES,
    KEY_BITS,
    MODULUS_BYTES,
    PrivateKey,
    PublicKey,
    from_rows,
    to_rows,
)
from veilboost_common.data.cache import Cache
from veilboost_common.data.candidates import Candidates
from veilboost_common.data.queries import Queries
from veilboost_common.protocols.channel import Bulk
from veilboost_common.protocols.lattice import DELTA_BITS, remove_noise
from veilboost_common.protocols.ot_setup import Party
from veilboost_common.protocols.product import ProductShape

PAYLOAD_BITS = KEY_BITS - 1 - 64  # a masked plaintext wraps around n with probability 2^-64
GUARD_BITS = 3  # below each value, to take a carry of -1, 0 or 1 from the slot beneath
CIPHERTEXTS_AT_ONCE = 1024
REPLIES_AT_ONCE = 8
# Costs in squarings modulo n^2. They choose the packing, so both parties must use the same.
_ENCRYPTION_COST, _RANDOM_FACTOR_COST, _DECRYPTION_COST = 70, 2100, 600

KEY = Bulk("paillier.key", np.uint8)
ROWS = Bulk("paillier.rows", np.uint8)
REPLIES = Bulk("paillier.replies", np.uint8)


@dataclass(frozen=True)
class Packing:
    """Where values lie in a plaintext. It follows from public sizes alone.

    A group has one slot for each vector, and a ciphertext holds the groups of `stride` rows. The
    participant sums whole ciphertexts apart for each position, then shifts those sums so that the
    groups it meant meet in one place. The stride - 1 groups on either side hold unwanted sums, and
    in a reply they overlap those of the neighbouring candidates.
    """

    shape: ProductShape
    queries: int
    stride: int

    @staticmethod
    def batches(shape: ProductShape, queries: int) -> list[slice]:
        """Runs of queries whose group fits in a plaintext."""
        return spans(queries, Packing(shape, 1, 1).groups)

    @staticmethod
    def cheapest(shape: ProductShape, queries: int) -> "Packing":
        widest = (Packing(shape, queries, 1).groups + 1) // 2
        choices = (Packing(shape, queries, stride) for stride in range(1, widest + 1))
        return min(choices, key=lambda packing: packing.cost)

    @property
    def slot_bits(self) -> int:
        return self.shape.share_bits + GUARD_BITS

    @property
    def group_bits(self) -> int:
        return 2 * self.queries * self.slot_bits

    @property
    def groups(self) -> int:
        return PAYLOAD_BITS // self.group_bits

    @property
    def candidates_per_reply(self) -> int:
        return (self.groups - (self.stride - 1)) // self.stride

    @property
    def replies(self) -> int:
        return -(-self.shape.candidates // self.candidates_per_reply)

    @property
    def cost(self) -> int:
        shifts = self.shape.candidates * (2 * self.stride - 1) * self.group_bits
        replying = self.replies * (_RANDOM_FACTOR_COST + _DECRYPTION_COST)
        return self.shape.rows // self.stride * _ENCRYPTION_COST + shifts + replying

    def row_pieces(self) -> Iterator[tuple[slice, int]]:
        """The rows in each message, and the number of ciphertexts that hold them."""
        for rows in spans(self.shape.rows, CIPHERTEXTS_AT_ONCE * self.stride):
            yield rows, -(-(rows.stop - rows.start) // self.stride)

    def plaintexts(self, queries: Queries, rows: slice, count: int) -> list[mpz]:
        piece = Queries(
            queries.pairs[:, rows.start : rows.stop],
            queries.source,
            queries.rows[:, rows.start // 64 : -(-rows.stop // 64)],
        )
        dense = piece.dense(rows.stop - rows.start).reshape(2 * self.queries, -1)
        values = np.zeros((count * self.stride, len(dense)), np.int64)
        values[: dense.shape[1]] = dense.T << GUARD_BITS
        values = values.reshape(count, -1)
        return [
            gmpy2.pack(positive, self.slot_bits) - gmpy2.pack(negative, self.slot_bits)
            for positive, negative in zip(
                values.clip(0).tolist(), (-values).clip(0).tolist(), strict=True
            )
        ]

    def slots(self, plaintexts: list[mpz]) -> Words:
        """The wanted slots of all replies, or of their masks, as (vectors, candidates)."""
        vectors, top = 2 * self.queries, mpz(1) << (KEY_BITS + self.slot_bits)
        words = np.empty((len(plaintexts), self.groups * vectors), np.uint64)
        for row, plaintext in zip(words, plaintexts, strict=True):
            row[:] = list(map(int, gmpy2.unpack(top | plaintext, self.slot_bits)[: len(row)]))
        wanted = words.reshape(-1, self.groups, vectors)[:, self.stride - 1 :: self.stride]
        wanted = wanted[:, : self.candidates_per_reply].reshape(-1, vectors)
        return wanted[: self.shape.candidates].T


class PaillierAsker:
    """Its key lasts for one session, so it keeps nothing in the cache."""

    def __init__(self, party: Party, shape: ProductShape, cache: Cache) -> None:
        self._party, self._shape, self._key = party, shape, PrivateKey()
        party.channel.send_array(KEY, to_rows([self._key.public.modulus], MODULUS_BYTES))

    def shares(self, queries: Queries) -> Words:
        batches = Packing.batches(self._shape, len(queries))
        return _exact(self._party, self._shape, [self._ask(queries[batch]) for batch in batches])

    def _ask(self, queries: Queries) -> Words:
        channel, key = self._party.channel, self._key
        packing = Packing.cheapest(self._shape, len(queries))
        for rows, count in packing.row_pieces():
            ciphertexts = key.encrypt(packing.plaintexts(queries, rows, count))
            channel.send_array(ROWS, to_rows(ciphertexts, CIPHERTEXT_BYTES))
        masked: list[mpz] = []
        for piece in spans(packing.replies, REPLIES_AT_ONCE):
            replies = channel.receive_array(REPLIES, piece.stop - piece.start, CIPHERTEXT_BYTES)
            masked += map(key.decrypt, key.public.read(replies))
        return packing.slots(masked)


class PaillierAnswerer:
    def __init__(self, party: Party, candidates: Candidates, cache: Cache) -> None:
        table = candidates.table
        self._party, self._candidates = party, candidates
        self._shape = ProductShape(table.rows, len(candidates))
        self._codes = [table.codes(column) for column in range(len(table.columns))]
        self._key = PublicKey(*from_rows(party.channel.receive_array(KEY, 1, MODULUS_BYTES)))

    def shares(self, queries: int) -> Words:
        sizes = [batch.stop - batch.start for batch in Packing.batches(self._shape, queries)]
        noisy = [self._answer(Packing.cheapest(self._shape, size)) for size in sizes]
        return _exact(self._party, self._shape, noisy)

    def _answer(self, packing: Packing) -> Words:
        channel, key = self._party.channel, self._key
        # Per column, an encrypted sum for each cell and each position in a ciphertext.
        histograms = [
            [mpz(1)] * (column.cells * packing.stride) for column in self._candidates.table.columns
        ]
        factors: list[mpz] = []
        for rows, count in packing.row_pieces():
            # The replies' random factors fill the time that the initiator takes to encrypt.
            spare = count * _ENCRYPTION_COST // _RANDOM_FACTOR_COST
            for _ in range(min(spare, packing.replies - len(factors))):
                factors.append(key.random_factor())
            ciphertexts = key.read(channel.receive_array(ROWS, count, CIPHERTEXT_BYTES))
            self._add_rows(histograms, ciphertexts, rows, packing.stride)

        sums, masks = self._left_sums(histograms, packing), []
        for piece in spans(packing.replies, REPLIES_AT_ONCE):
            replies = []
            for _ in range(piece.start, piece.stop):
                some = list(itertools.islice(sums, packing.candidates_per_reply))
                packed = key.concatenate(some, packing.stride * packing.group_bits)
                masks.append(key.random_plaintext())
                factor = factors.pop() if factors else key.random_factor()
                replies.append(key.add_plain(packed * factor, masks[-1]))
            channel.send_array(REPLIES, to_rows(replies, CIPHERTEXT_BYTES))
        return -packing.slots(masks)

    def _add_rows(
        self, histograms: list[list[mpz]], ciphertexts: list[mpz], rows: slice, stride: int
    ) -> None:
        square = self._key.square
        holder, position = np.divmod(np.arange(rows.stop - rows.start), stride)
        by_row = [ciphertexts[index] for index in holder]
        for histogram, codes in zip(histograms, self._codes, strict=True):
            places = codes[rows].astype(np.int64) * stride + (stride - 1 - position)
            for place, ciphertext in zip(places.tolist(), by_row, strict=True):
                histogram[place] = histogram[place] * ciphertext % square

    def _left_sums(self, histograms: list[list[mpz]], packing: Packing) -> Iterator[mpz]:
        """Each candidate's in turn. A column is summed when first needed, so replies start soon."""
        key = self._key
        running: dict[int, list[mpz]] = {}
        for column, low, high, takes_missing in self._candidates.listed.tolist():
            if column not in running:
                running[column] = [mpz(1)]
                for cell in spans(len(histograms[column]), packing.stride):
                    total = key.concatenate(histograms[column][cell], packing.group_bits)
                    running[column].append(running[column][-1] * total % key.square)
            below = running[column]
            left = gmpy2.divm(below[high], below[low], key.square)
            yield gmpy2.divm(left * below[-1], below[-2], key.square) if takes_missing else left


def _exact(party: Party, shape: ProductShape, slots: list[Words]) -> Words:
    """A carry between slots is noise below the value, like the lattice cipher's."""
    noisy = np.concatenate(slots) << np.uint64(DELTA_BITS - GUARD_BITS)
    return remove_noise(party, noisy, shape.share_bits).reshape(-1, 2, shape.candidates)
