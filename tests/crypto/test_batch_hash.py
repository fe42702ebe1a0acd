import hashlib

import numpy as np
import polars as pl
from hypothesis import example, given, settings
from hypothesis import strategies as st

from veilboost_common.crypto.batch_hash import hash_blocks, hash_texts


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text(max_size=90)), st.binary(min_size=8, max_size=8))
@example(["", "a", "a\0", "é" * 32, "x" * 63, "x" * 64, "x" * 65], b"\xff" * 8)
@example(["only long ones" * 9], bytes(8))
@example([str(number) * (number % 15) for number in range(20_000)], b"any salt")
def test_text_digests_equal_hashlib(texts, salt):
    digests = hash_texts(pl.Series(texts, dtype=pl.String), salt, 16)
    assert [digest.tobytes() for digest in digests] == [
        hashlib.blake2s(text.encode(), digest_size=16, salt=salt).digest() for text in texts
    ]


def test_block_digests_equal_hashlib_with_a_salt_each():
    rng = np.random.default_rng(0)
    blocks = rng.integers(0, 1 << 64, (300, 8), np.uint64)
    salts = rng.integers(0, 1 << 63, 300)
    digests = hash_blocks(blocks, np.full(300, 64), salts, 12)
    assert [digest.tobytes() for digest in digests] == [
        hashlib.blake2s(block.tobytes(), digest_size=12, salt=salt.tobytes()).digest()
        for block, salt in zip(blocks, salts, strict=True)
    ]
