"""Sums of per-row words by column and code, read straight from the bit slices."""

from collections.abc import Callable
from functools import cache, singledispatch
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from veilboost_common.arrays import THREADS, Bytes, Words, aligned_zeros, in_parallel, kernel, spans
from veilboost_common.data.binned import BinnedTable, decode_tile, place_in_tile
from veilboost_common.data.queries import Queries
from veilboost_common.row_sets import TILE_ROWS, TILE_WORDS, lowest_one

U = np.uint64
LANE_COUNTS = (2, 4, 8, 16)
_GROUP = 4  # columns worked together: their sums stay in the first cache


class LaneHistogram:
    """Sums several words of every row at once, over rows that arrive in pieces."""

    def __init__(self, table: Any, lanes: int) -> None:
        self._table = table
        self.lanes = next(count for count in LANE_COUNTS if count >= lanes)
        self._sums = aligned_zeros(_padded(len(table.columns)), table.cells, self.lanes)

    def add(self, words: Words, first_tile: int) -> None:
        """`words` is (rows, lanes), in whole tiles, with zeros past the table's last row."""
        table, add_rows = self._table, _dense_kernel(self.lanes)

        def add_columns(part: slice) -> None:
            starts = table.first_plane[part.start : part.stop + 1]
            add_rows(table.planes, starts, first_tile, words, self._sums[part.start :])

        in_parallel(add_columns, _column_parts(table, len(words)))

    def sums(self) -> Words:
        """(lanes, columns, cells)"""
        return self._sums[: len(self._table.columns)].transpose(2, 0, 1)


# These two take any `Bins`: `sharded` registers a cluster's, and the rest are a BinnedTable.
@singledispatch
def lane_histogram(table: Any, lanes: int) -> LaneHistogram:
    return LaneHistogram(table, lanes)


@singledispatch
def pair_histogram(table: Any, queries: Queries) -> np.ndarray:
    """The owner's plaintext sums, as (queries, 2, columns, cells). Visits only each one's rows."""
    # The first of a pair is never negative, so both add up in one word with no carry between.
    words = queries.pairs.view(U)[..., 0]
    sums = np.zeros((len(queries), _padded(len(table.columns)), table.cells), U)

    def add_columns(part: slice) -> None:
        starts = table.first_plane[part.start : part.stop + 1]
        _add_row_sets(table.planes, starts, part.start, words, queries.source, queries.rows, sums)

    in_parallel(add_columns, _column_parts(table, table.rows))
    pairs = sums.view(np.int32).reshape(*sums.shape, 2)[:, : len(table.columns)]
    return pairs.transpose(0, 3, 1, 2).astype(np.int64, order="C")


def _padded(columns: int) -> int:
    return -(-columns // _GROUP) * _GROUP


def _column_parts(table: BinnedTable, rows: int) -> list[slice]:
    """Small work stays on one thread. Large work is cut so that each part's sums stay cached."""
    columns = len(table.columns)
    share = columns if columns * rows < 1 << 20 else min(32, -(-columns // THREADS))
    return spans(columns, _padded(max(1, share)))


@intrinsic(prefer_literal=True)
def _add_to_cells(_: Any, lanes: Any, sums: Any, cells: Any, words: Any, row: Any) -> Any:
    """sums[cell] += words[row] for each cell, all counted in whole vectors of `lanes` words.

    Numba does not vectorise a short loop of fixed length, so this states the vector operation,
    which compiles to whatever the processor has.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vectors = ir.VectorType(ir.IntType(64), lanes.literal_value).as_pointer()

        def start(position: int) -> Any:
            array = context.make_array(signature.args[position])(context, builder, args[position])
            return builder.bitcast(array.data, vectors)

        addend = builder.load(builder.gep(start(3), [args[4]]), align=8)
        for index in range(cells.count):
            cell = builder.gep(start(1), [builder.extract_value(args[2], index)])
            builder.store(builder.add(builder.load(cell, align=8), addend), cell, align=8)

    if isinstance(lanes, types.IntegerLiteral):
        return types.void(lanes, sums, cells, words, row), generate
    return None


@kernel
def _decode_group(planes: Words, starts: Any, column: int, tile: int, out: Words) -> None:
    for member in range(_GROUP):
        at = min(column + member, len(starts) - 2)  # past the end, the sums go to padding
        decode_tile(planes, starts[at], starts[at + 1], tile, out[member * TILE_ROWS // 8 :])


@kernel
def _cells_of(codes: Bytes, place: U, base: U, cells: U) -> tuple[U, U, U, U]:
    return (
        base + U(codes[place]),
        base + cells + U(codes[place + U(TILE_ROWS)]),
        base + U(2) * cells + U(codes[place + U(2 * TILE_ROWS)]),
        base + U(3) * cells + U(codes[place + U(3 * TILE_ROWS)]),
    )


@cache
def _dense_kernel(lanes: int) -> Callable[..., None]:
    @kernel
    def add_rows(planes: Words, starts: Any, first_tile: int, words: Words, sums: Words) -> None:
        scratch, cells = np.empty(_GROUP * TILE_ROWS // 8, U), U(sums.shape[1])
        codes = scratch.view(np.uint8)
        for tile in range(len(words) // TILE_ROWS):
            for column in range(0, len(starts) - 1, _GROUP):
                _decode_group(planes, starts, column, first_tile + tile, scratch)
                for row in range(TILE_ROWS):
                    targets = _cells_of(codes, place_in_tile(U(row)), U(column) * cells, cells)
                    _add_to_cells(lanes, sums, targets, words, tile * TILE_ROWS + row)

    return add_rows


@kernel
def _add_row_sets(
    planes: Words, starts: Any, offset: int, words: Words, source: Any, sets: Words, sums: Words
) -> None:
    scratch, cells = np.empty(_GROUP * TILE_ROWS // 8, U), U(sums.shape[2])
    codes, columns = scratch.view(np.uint8), len(starts) - 1
    # A tile's members are listed once, in runs of one query each, and used for all the columns.
    places, addends = np.empty(len(sets) * TILE_ROWS, np.uint16), np.empty(len(sets) * TILE_ROWS, U)
    ends = np.zeros(len(sets) + 1, np.int64)
    for tile in range(sets.shape[1] // TILE_WORDS):
        count = 0
        for query in range(len(sets)):
            for i in range(TILE_WORDS):
                members = sets[query, tile * TILE_WORDS + i]
                while members:
                    row = U(64 * i) + lowest_one(members)
                    places[count] = place_in_tile(row)
                    addends[count] = words[source[query], U(tile * TILE_ROWS) + row]
                    members &= members - U(1)
                    count += 1
            ends[query + 1] = count
        for column in range(0, columns, _GROUP):
            _decode_group(planes, starts, column, tile, scratch)
            for query in range(len(sets)):
                base = U(query * sums.shape[1] + offset + column) * cells
                for at in range(ends[query], ends[query + 1]):
                    targets = _cells_of(codes, U(places[U(at)]), base, cells)
                    _add_to_cells(1, sums, targets, addends, at)
