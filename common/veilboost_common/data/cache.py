"""Keeps what is costly to rebuild, bins and hints, from one job to the next."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from veilboost_common.arrays import Array

FORMAT_VERSION = 1  # part of each entry's name, so entries of another version just age out


class Cache:
    """Named arrays under a key, least recently used out first. With no directory, keeps nothing."""

    def __init__(self, directory: Path | None = None, limit_bytes: int = 8 << 30) -> None:
        self._directory, self._limit_bytes = directory, limit_bytes

    def load(self, key: bytes) -> dict[str, Array] | None:
        """The arrays are mapped, not read, so they need not fit in memory."""
        if self._directory is None:
            return None
        entry = self._directory / _name(key)
        try:
            os.utime(entry)
            return {file.stem: np.asarray(np.load(file, "c")) for file in entry.iterdir()}
        except FileNotFoundError:
            return None

    def save(self, key: bytes, arrays: Mapping[str, Array]) -> None:
        if self._directory is None:
            return
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._make_room(self._directory, sum(array.nbytes for array in arrays.values()))
        with tempfile.TemporaryDirectory(dir=self._directory) as draft:
            for name, array in arrays.items():
                with open(Path(draft, f"{name}.npy"), "wb", opener=_private) as file:
                    # Given a real file, NumPy writes it in C and drops the cause of a failure.
                    np.save(SimpleNamespace(write=file.write), array)
                    file.flush()
                    os.fsync(file.fileno())
            _remove(self._directory / _name(key))
            with suppress(OSError):  # another job has just saved under this key
                os.rename(draft, self._directory / _name(key))

    def _make_room(self, directory: Path, needed: int) -> None:
        with suppress(FileNotFoundError):  # another job is making room too
            for entry in sorted(directory.iterdir(), key=os.path.getmtime, reverse=True):
                needed += sum(map(os.path.getsize, entry.iterdir()))
                if needed > self._limit_bytes:
                    _remove(entry)


def _name(key: bytes) -> str:
    return f"v{FORMAT_VERSION}-{key.hex()}"


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _remove(entry: Path) -> None:
    """Renamed first, so that no reader finds half of an entry."""
    doomed = entry.with_name(f"old-{os.urandom(8).hex()}")
    with suppress(FileNotFoundError):
        entry.rename(doomed)
        shutil.rmtree(doomed)
