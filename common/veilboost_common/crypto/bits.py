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
def _transpose(planes: Words, out: Words, tile: Words) -> None:
    columns, flat = out.shape[1], out.reshape(-1)
    for start in range(0, planes.shape[1], _TILE):
        words = min(_TILE, planes.shape[1] - start)
        for column in range(columns):
            for row in range(64):
                source, target = planes[64 * column + row, start:], tile[_TILE * row :]
                for i in range(words):
                    target[i] = source[i]
            step, mask = 32, U(0xFFFFFFFF)
            while step:
                for at in range(0, len(tile), 2 * _TILE * step):
                    upper, lower = tile[at : at + _TILE * step], tile[at + _TILE * step :]
                    for i in range(len(upper)):
                        moved = ((upper[i] >> U(step)) ^ lower[i]) & mask
                        lower[i] ^= moved
                        upper[i] ^= moved << U(step)
                step >>= 1
                mask ^= mask << U(step)
            for i in range(words):
                first = 64 * (start + i) * columns + column
                for row in range(64):
                    flat[U(first + row * columns)] = tile[U(_TILE * row + i)]
