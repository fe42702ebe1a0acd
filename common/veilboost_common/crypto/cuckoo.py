"""Cuckoo hashing with three hash functions and no stash: a bin of its own for each id."""

import math

import numpy as np

from veilboost_common.arrays import Array, Words, kernel, spans
from veilboost_common.crypto.randomness import Permutation
from veilboost_common.errors import VeilboostError

HASHES = 3
EMPTY = -1
_FEWEST_IDS = 512  # the failure estimate does not hold for smaller tables
_MOST_EVICTIONS = 100_000
_IDS_AT_ONCE = 1 << 15


def bin_count(ids: int) -> int:
    """Enough bins for placing to fail with probability 2^-40, in whole words of 64."""
    ids = max(ids, _FEWEST_IDS)
    # Both parties must get the same count, so the logarithm is an integer, rounded up.
    return 64 * math.ceil(ids * (296 + (ids - 1).bit_length()) / (240 * 64))


def candidate_bins(digests: Words, key: bytes, bins: int) -> Array:
    """Each 128-bit digest's bin under each hash function, as uint32[ids, HASHES]."""
    permute = Permutation(key)
    candidates = np.empty((len(digests), HASHES), np.uint32)
    for span in spans(len(digests), _IDS_AT_ONCE):
        blocks = digests[span]
        for function in range(HASHES):
            blocks = permute(blocks)
            candidates[span, function] = blocks[:, 0] % np.uint64(bins)
    return candidates


def place(candidates: Array, bins: int) -> Array:
    """Per bin, EMPTY or `row * HASHES + function`: which id is there, and by which function."""
    table = np.full(bins, EMPTY, np.int32 if candidates.size < 1 << 31 else np.int64)
    if not _insert_all(candidates, table):
        raise VeilboostError(
            "the ids did not fit the matching table, which happens by chance about once in a "
            "trillion runs; run the job again"
        )
    return table


@kernel
def _insert_all(candidates: Array, table: Array) -> bool:
    walk = 1  # steers the evictions, and need not be secret
    for first in range(len(candidates)):
        row = first
        for _ in range(_MOST_EVICTIONS):
            for function in range(HASHES):
                if table[candidates[row, function]] == EMPTY:
                    break
            else:
                walk = walk * 48271 % 2147483647
                function = walk % HASHES
            evicted = table[candidates[row, function]]
            table[candidates[row, function]] = row * HASHES + function
            if evicted == EMPTY:
                break
            row = evicted // HASHES
        else:
            return False
    return True
