"""BLAKE2s (RFC 7693) of many short messages at once. Each digest equals hashlib's.

hashlib spends most of its time on the call. Here one message goes in each vector lane.
"""

import hashlib

import numpy as np
import polars as pl
from numpy.typing import NDArray

from veilboost_common.arrays import Array, Integers, kernel, spans

Digests = NDArray[np.uint32]  # one digest a row, as little-endian words

BLOCK_BYTES = 64
_LANES = 128
_TEXTS_AT_ONCE = 1 << 14

_IV = np.frombuffer(
    bytes.fromhex("6a09e667 bb67ae85 3c6ef372 a54ff53a 510e527f 9b05688c 1f83d9ab 5be0cd19"), ">u4"
).astype(np.uint32)
# Per round, the order in which the message's words are mixed in.
_SIGMA = np.array(
    [
        [int(digit, 16) for digit in order]
        for order in (
            *("0123456789abcdef", "ea489fd61c02b753", "b8c052fdae367194", "7931dcbe265a40f8"),
            *("905724afe1bc683d", "2c6a0b834d75fe19", "c51fed4a0763928b", "db7ec13950f4862a"),
            *("6fe9b308c2d714a5", "a2847615fb9e3cd0"),
        )
    ]
)
# The words of the state that each step of a round mixes: four columns, then four diagonals.
_QUARTETS = np.array(
    [(step, 4 + step, 8 + step, 12 + step) for step in range(4)]
    + [(step, 4 + (step + 1) % 4, 8 + (step + 2) % 4, 12 + (step + 3) % 4) for step in range(4)]
)


def hash_blocks(blocks: Array, lengths: Integers, salts: Integers, size: int) -> Digests:
    """`size`-byte digests of rows of 64 bytes, each of which is zero beyond its length."""
    digests = np.empty((len(blocks), size // 4), np.uint32)
    _compress(blocks.view(np.uint32), lengths, salts, digests)
    return digests


def hash_texts(texts: pl.Series, salt: bytes, size: int) -> Digests:
    """`size`-byte digests of UTF-8 texts of any length, under one 8-byte salt."""
    digests = np.empty((len(texts), size // 4), np.uint32)
    for span in spans(len(texts), _TEXTS_AT_ONCE):
        piece, out = texts[span], digests[span]
        lengths = piece.str.len_bytes().to_numpy().astype(np.int64)
        short = lengths <= BLOCK_BYTES
        for row, text in zip(np.flatnonzero(~short), piece.filter(~short), strict=True):
            digest = hashlib.blake2s(text.encode(), digest_size=size, salt=salt).digest()
            out[row] = np.frombuffer(digest, np.uint32)
        lengths = lengths[short]
        joined = np.frombuffer(piece.filter(short).str.join().item().encode(), np.uint8)
        blocks = np.zeros((len(lengths), BLOCK_BYTES), np.uint8)
        width = lengths.max(initial=0)
        blocks[:, :width][np.arange(width) < lengths[:, None]] = joined
        salts = np.frombuffer(salt, np.int64).repeat(len(lengths))
        out[short] = hash_blocks(blocks, lengths, salts, size)
    return digests


@kernel
def _compress(blocks: Array, lengths: Integers, salts: Integers, digests: Digests) -> None:
    message = np.zeros((16, _LANES), np.uint32)
    initial = np.zeros((8, _LANES), np.uint32)
    state = np.zeros((16, _LANES), np.uint32)
    for start in range(0, len(blocks), _LANES):
        lanes = min(_LANES, len(blocks) - start)
        for word in range(8):
            for lane in range(lanes):
                initial[word, lane] = _IV[word]
        for lane in range(lanes):
            for word in range(16):
                message[word, lane] = blocks[start + lane, word]
            initial[0, lane] ^= 0x01010000 | 4 * digests.shape[1]  # sequential mode, no key
            initial[4, lane] ^= salts[start + lane]
            initial[5, lane] ^= salts[start + lane] >> 32
        for word in range(8):
            for lane in range(lanes):
                state[word, lane] = initial[word, lane]
                state[8 + word, lane] = _IV[word]
        for lane in range(lanes):
            state[12, lane] ^= lengths[start + lane]
            state[14, lane] ^= 0xFFFFFFFF  # the last block
        for round_ in range(10):
            for step in range(8):
                a, b = state[_QUARTETS[step, 0]], state[_QUARTETS[step, 1]]
                c, d = state[_QUARTETS[step, 2]], state[_QUARTETS[step, 3]]
                x, y = message[_SIGMA[round_, 2 * step]], message[_SIGMA[round_, 2 * step + 1]]
                for lane in range(lanes):
                    a[lane], b[lane], c[lane], d[lane] = _mix(
                        a[lane], b[lane], c[lane], d[lane], x[lane], y[lane]
                    )
        for lane in range(lanes):
            for word in range(digests.shape[1]):
                mixed = state[word, lane] ^ state[8 + word, lane]
                digests[start + lane, word] = initial[word, lane] ^ mixed


@kernel
def _mix(
    a: np.uint32, b: np.uint32, c: np.uint32, d: np.uint32, x: np.uint32, y: np.uint32
) -> tuple[np.uint32, np.uint32, np.uint32, np.uint32]:
    # numba widens every result to 64 bits, so each is cut back.
    a = np.uint32(a + b + x)
    d = _rotate(d ^ a, 16)
    c = np.uint32(c + d)
    b = _rotate(b ^ c, 12)
    a = np.uint32(a + b + y)
    d = _rotate(d ^ a, 8)
    c = np.uint32(c + d)
    return a, _rotate(b ^ c, 7), c, d


@kernel
def _rotate(word: np.uint32, bits: int) -> np.uint32:
    return np.uint32(np.uint32(word >> bits) | np.uint32(word << (32 - bits)))
