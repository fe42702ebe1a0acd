"""A party's bins, stored as bit slices: one bitmap over the rows for each bit of a code."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from pydantic import TypeAdapter

from veilboost_common.arrays import Bytes, Integers, Words, in_parallel, kernel
from veilboost_common.crypto.bits import swap_bit_blocks
from veilboost_common.crypto.randomness import derive_key
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.data.binning import Column, bin_feature
from veilboost_common.data.cache import Cache
from veilboost_common.data.runner import IN_PROCESS, Runner
from veilboost_common.datasets.names import fold
from veilboost_common.row_sets import TILE_ROWS, TILE_WORDS, to_bitmap, words_for
from veilboost_common.training_options import Binning

U = np.uint64
_COLUMNS = TypeAdapter(list[Column])


@dataclass(frozen=True)
class Bins(ABC):
    """Held by this process, as a `BinnedTable`, or by a cluster, as `sharded.ShardedBins`."""

    rows: int
    columns: list[Column]
    # A hash of the planes: a key that is the same for the same data, and that no partner knows.
    digest: bytes
    runner: Runner = field(default=IN_PROCESS, kw_only=True)

    @cached_property
    def cells(self) -> int:
        """The most codes that any column has."""
        return max(column.cells for column in self.columns)

    @abstractmethod
    def codes(self, column: int) -> Bytes:
        """One byte a row, with zeros to the end of the last tile."""

    @abstractmethod
    def at_most(self, column: int, code: int) -> Words:
        """The rows whose code is at most `code`. Padding counts as code 0."""


@dataclass(frozen=True)
class BinnedTable(Bins):
    planes: Words  # each column's planes in turn, lowest bit first

    @cached_property
    def first_plane(self) -> Integers:
        """Where each column's planes start, and where the last one's end."""
        return np.cumsum([0] + [_bits(column) for column in self.columns])

    def planes_of(self, column: int) -> Words:
        return self.planes[self.first_plane[column] : self.first_plane[column + 1]]

    def codes(self, column: int) -> Bytes:
        out = np.empty(64 * self.planes.shape[1], np.uint8)
        _decode(self.planes, self.first_plane[column], self.first_plane[column + 1], out)
        return out

    def at_most(self, column: int, code: int) -> Words:
        if code < 0:
            return np.zeros(self.planes.shape[1], U)
        rows = np.full(self.planes.shape[1], ~U(0))
        for bit, plane in enumerate(self.planes_of(column)):
            rows = rows | ~plane if code >> bit & 1 else rows & ~plane
        return rows


def bin_table(table: AlignedTable, bins: int, binning: Binning, cache: Cache) -> BinnedTable:
    key = derive_key("bins", table.key(), bins, binning)
    stored = cache.load(key)
    if not stored:
        stored = _slice_features(table, bins, binning)
        cache.save(key, stored)
        stored = cache.load(key) or stored
    columns = _COLUMNS.validate_json(bytes(stored["columns"]))
    return BinnedTable(table.rows, columns, bytes(stored["digest"]), stored["planes"])


def binning_order(table: AlignedTable) -> list[str]:
    """Ties and draws go by position, so a file's own order of columns would change the model."""
    return sorted(table.features, key=lambda name: (fold(name), name))


def planes_hash(planes: Words) -> bytes:
    return hashlib.sha256(planes.data).digest()


def _slice_features(table: AlignedTable, bins: int, binning: Binning) -> dict[str, np.ndarray]:
    def slice_feature(name: str) -> list[tuple[Column, Words, bytes]]:
        sliced = []
        for column, codes in bin_feature(table, name, bins, binning):
            planes = np.stack([to_bitmap(codes & 1 << bit) for bit in range(_bits(column))])
            sliced.append((column, planes, planes_hash(planes)))
        return sliced

    parts = [part for some in in_parallel(slice_feature, binning_order(table)) for part in some]
    if not parts:  # one split that is never allowed spares every later step an empty case
        blank = Column(
            feature="", kind="number", thresholds=[0], has_missing=False, counts=[table.rows, 0]
        )
        parts = [(blank, np.zeros((1, words_for(table.rows)), U), b"")]
    return {
        "columns": np.frombuffer(_COLUMNS.dump_json([part[0] for part in parts]), np.uint8),
        "planes": np.concatenate([part[1] for part in parts]),
        "digest": np.frombuffer(derive_key(*(part[2] for part in parts)), np.uint8),
    }


def _bits(column: Column) -> int:
    return (column.cells - 1).bit_length()


@kernel
def decode_tile(planes: Words, first: int, last: int, tile: int, out: Words) -> None:
    """Write one tile of a column as bytes, row r at `place_in_tile(r)`.

    It is an 8 x 8 bit transposition across the planes, on 32 words at once, and so cheap that
    histograms read the slices directly.
    """
    for bit in range(last - first):
        for i in range(TILE_WORDS):
            out[U(TILE_WORDS * bit + i)] = planes[U(first + bit), U(TILE_WORDS * tile + i)]
    for i in range(TILE_WORDS * (last - first), TILE_WORDS * 8):
        out[U(i)] = 0
    swap_bit_blocks(out, 8, 4, U(0x0F0F0F0F0F0F0F0F))
    swap_bit_blocks(out, 8, 2, U(0x3333333333333333))
    swap_bit_blocks(out, 8, 1, U(0x5555555555555555))


@kernel
def place_in_tile(row: U) -> U:
    return (row & U(7)) * U(TILE_ROWS // 8) + (row >> U(3))


@kernel
def _decode(planes: Words, first: int, last: int, out: Bytes) -> None:
    scratch = np.empty(TILE_ROWS // 8, U)
    codes = scratch.view(np.uint8)
    for tile in range(len(out) // TILE_ROWS):
        decode_tile(planes, first, last, tile, scratch)
        for row in range(TILE_ROWS):
            out[U(tile * TILE_ROWS + row)] = codes[place_in_tile(U(row))]
