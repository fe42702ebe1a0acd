"""Packing values to their true width, and turning bit planes into words."""

import numpy as np

from veilboost_common.arrays import Words, kernel

U = np.uint64


def low(words: Words, bits: int) -> Words:
    return words & U((1 << bits) - 1)


def signed(words: Words, bits: int) -> np.ndarray:
    """The representative mod 2^bits that lies nearest zero."""
    return (words << U(64 - bits)).view(np.int64) >> (64 - bits)


def packed_words(count: int, bits: int) -> int:
    return (count * bits + 63) // 64


def pack(values: Words, bits: int) -> Words:
    """The low `bits` of each value, end to end. No higher bit survives, not even as padding."""
    out = np.empty(packed_words(values.size, bits), U)
    _pack(np.ascontiguousarray(values).reshape(-1), bits, out)
    return out


def unpack(words: Words, bits: int, count: int) -> Words:
    if words.size != packed_words(count, bits):
        raise ValueError("packed words do not match their count")
    out = np.empty(count, U)
    _unpack(words.reshape(-1), bits, out)
    return out


def transpose(planes: Words) -> Words:
    """(64 m, words) to (64 words, m): bit i of plane p becomes bit p of row i."""
    out = np.empty((64 * planes.shape[1], len(planes) // 64), U)
    _transpose(np.ascontiguousarray(planes), out, np.zeros(64 * _TILE, U))
    return out


@kernel
def _pack(values: Words, bits: int, out: Words) -> None:
    width, mask = U(bits), ~U(0) >> U(64 - bits)
    pending, filled, at = U(0), U(0), U(0)
    for value in values:
        value &= mask
        pending |= value << filled
        filled += width
        if filled >= U(64):
            out[at] = pending
            at += U(1)
            filled -= U(64)
            pending = value >> U(1) >> (width - filled - U(1))
    if filled:
        out[at] = pending


@kernel
def _unpack(words: Words, bits: int, out: Words) -> None:
    mask, last = ~U(0) >> U(64 - bits), U(len(words) - 1)
    for i in range(len(out)):
        at, shift = U(i * bits) >> U(6), U(i * bits) & U(63)
        spill = words[min(at + U(1), last)] << U(1) << (U(63) - shift)
        out[i] = (words[at] >> shift | spill) & mask


_TILE = 32  # words of each plane at once: 64 planes of them fill half of the first cache


@kernel
def swap_bit_blocks(tile: Words, rows: int, step: int, mask: U) -> None:
    """One stage of a bit transposition across `rows` runs of 32 words.

    The fixed length and unsigned indexes let the inner loop compile to a few vector operations.
    """
    shift, distance = U(step), U(_TILE * step)
    for pair in range(rows // 2):
        first = U(_TILE * (2 * pair - (pair & step - 1)))
        for i in range(_TILE):
            upper, lower = tile[first + U(i)], tile[first + distance + U(i)]
            moved = (upper >> shift ^ lower) & mask
            tile[first + U(i)] = upper ^ moved << shift
            tile[first + distance + U(i)] = lower ^ moved


@kernel
def _transpose(planes: Words, out: Words, tile: Words) -> None:
    columns, flat = out.shape[1], out.reshape(-1)
    for start in range(0, planes.shape[1], _TILE):
        words = min(_TILE, planes.shape[1] - start)
        for column in range(columns):
            for row in range(64):
                for i in range(words):
                    tile[U(_TILE * row + i)] = planes[U(64 * column + row), U(start + i)]
            swap_bit_blocks(tile, 64, 32, U(0x00000000FFFFFFFF))
            swap_bit_blocks(tile, 64, 16, U(0x0000FFFF0000FFFF))
            swap_bit_blocks(tile, 64, 8, U(0x00FF00FF00FF00FF))
            swap_bit_blocks(tile, 64, 4, U(0x0F0F0F0F0F0F0F0F))
            swap_bit_blocks(tile, 64, 2, U(0x3333333333333333))
            swap_bit_blocks(tile, 64, 1, U(0x5555555555555555))
            for i in range(words):
                first = 64 * (start + i) * columns + column
                for row in range(64):
                    flat[U(first + row * columns)] = tile[U(_TILE * row + i)]
