"""Every secret starts here: AES-CTR streams, keyed by the operating system unless given a key."""

import hashlib
import math
import os

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from veilboost_common.arrays import Array, Bytes, Flags, Floats, Words

KEY_BYTES = 16
_ZEROS = memoryview(bytes(1 << 18))


def fresh_key() -> bytes:
    return os.urandom(KEY_BYTES)


def derive_key(*parts: bytes | str | int) -> bytes:
    """Hash the parts, each with its length, so that no two lists of them collide."""
    digest = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else str(part).encode()
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.digest()[:KEY_BYTES]


class Stream:
    """Pseudorandom values for one thread. The same key always gives the same values."""

    def __init__(self, key: bytes | None = None) -> None:
        cipher = algorithms.AES(fresh_key() if key is None else key)
        self._encryptor = Cipher(cipher, modes.CTR(bytes(16))).encryptor()

    def fill(self, out: memoryview) -> None:
        if len(out) <= len(_ZEROS):  # the OT extension makes thousands of such calls a tree
            self._encryptor.update_into(_ZEROS[: len(out)], out)
            return
        for start in range(0, len(out), len(_ZEROS)):
            piece = out[start : start + len(_ZEROS)]
            self._encryptor.update_into(_ZEROS[: len(piece)], piece)

    def bytes(self, *shape: int) -> Bytes:
        out = np.empty(math.prod(shape), np.uint8)
        self.fill(out.data)
        return out.reshape(shape)

    def words(self, *shape: int) -> Words:
        return self.bytes(8 * math.prod(shape)).view(np.uint64).reshape(shape)

    def flags(self, *shape: int) -> Flags:
        return self.bytes(*shape) < 128

    def uniform(self, *shape: int) -> Floats:
        """In [0, 1)."""
        return (self.words(*shape) >> np.uint64(11)).astype(np.float64) * 2.0**-53


class Permutation:
    """AES under one key, applied to each 16 bytes of a contiguous array. For one thread."""

    def __init__(self, key: bytes) -> None:
        self._encryptor = Cipher(algorithms.AES(key), modes.ECB()).encryptor()

    def __call__(self, blocks: Array) -> Array:
        # The library asks for one spare block at the end of its output.
        out = np.empty(blocks.nbytes + 16, np.uint8)
        self._encryptor.update_into(blocks.data.cast("B"), out.data)
        return np.ndarray(blocks.shape, blocks.dtype, out)
