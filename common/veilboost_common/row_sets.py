"""Sets of rows as bitmaps: row r is bit r % 64 of word r // 64."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from veilboost_common.arrays import Array, Flags, Floats, Integers, Words, kernel

# Bitmaps are padded with zeros to whole tiles, so kernels need no code for a ragged end.
TILE_ROWS = 2048
TILE_WORDS = TILE_ROWS // 64


def words_for(rows: int) -> int:
    return -(-rows // TILE_ROWS) * TILE_WORDS


def to_bitmap(flags: Array) -> Words:
    """Along the last axis. Anything but zero is a member."""
    packed = np.packbits(flags, axis=-1, bitorder="little")
    out = np.zeros((*flags.shape[:-1], 8 * words_for(flags.shape[-1])), np.uint8)
    out[..., : packed.shape[-1]] = packed
    return out.view(np.uint64)


def to_flags(bitmap: Words, rows: int) -> Flags:
    """Along the last axis."""
    packed = np.ascontiguousarray(bitmap).view(np.uint8)
    return np.unpackbits(packed, axis=-1, count=rows, bitorder="little").view(np.bool_)


def members_of(bitmap: Words) -> Integers:
    """Skips empty words, which are nearly all of a wide tree's."""
    words = np.flatnonzero(bitmap)
    bits = np.flatnonzero(to_flags(bitmap[words], 64 * len(words)))
    return words[bits >> 6] << 6 | bits & 63


def bitmap_of(members: Integers, words: int) -> Words:
    flags = np.zeros(64 * words, np.bool_)
    flags[members] = True
    return np.packbits(flags, bitorder="little").view(np.uint64)


def contains(bitmap: Words, rows: Integers) -> Flags:
    return bitmap.view(np.uint8)[rows >> 3] >> (rows & 7) & 1 > 0


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    """For kernels: the processor's population count."""
    return types.uint64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest_one(_: Any, word: Any) -> Any:
    """For kernels: the position of the lowest set bit of a word that is not zero."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.cttz(args[0], context.get_constant(types.boolean, True))

    return types.uint64(types.uint64), generate


@kernel
def add_to_rows(
    out: Floats, targets: Integers, values: Floats, sets: Words, which: Integers
) -> None:
    """For each n in turn, add values[n] to out[targets[n]] on the rows of sets[which[n]]."""
    for n in range(len(which)):
        target, value = out[targets[n]], values[n]
        for word, members in enumerate(sets[which[n]]):
            while members:
                target[np.uint64(64 * word) + lowest_one(members)] += value
                members &= members - np.uint64(1)
