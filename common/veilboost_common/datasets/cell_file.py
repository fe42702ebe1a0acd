"""Writing a snapshot's arrays end to end, while the next ones are prepared."""

import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import BinaryIO

Span = tuple[int, int]  # where an array starts and ends in the file

BATCH_BYTES = 2 << 20


class CellFile:
    """One thread writes and another syncs, which leaves the caller's final sync little to do."""

    def __init__(self, file: BinaryIO, threads: ThreadPoolExecutor) -> None:
        self._file, self._threads = file, threads
        self._batch: list[bytes | memoryview] = []
        self._sent = self._end = 0
        self._writing: Future[None] = threads.submit(file.flush)
        self._syncing = self._writing

    def append(self, part: bytes | memoryview) -> Span:
        if not part:
            return 0, 0
        start, size = self._end, memoryview(part).nbytes
        padding = bytes(-size % 8)  # keeps the next array aligned
        self._batch += part, padding
        self._end += size + len(padding)
        if self._end - self._sent >= BATCH_BYTES:
            self._writing.result()
            self._writing = self._threads.submit(self._file.writelines, self._batch)
            self._batch, self._sent = [], self._end
            if self._syncing.done():
                self._syncing.result()
                self._syncing = self._threads.submit(os.fsync, self._file.fileno())
        return start, start + size

    def finish(self) -> None:
        self._writing.result()
        self._file.writelines(self._batch)
        self._syncing.result()  # the system reports a failed write only once


@contextmanager
def cell_file(file: BinaryIO) -> Iterator[CellFile]:
    with ThreadPoolExecutor(2) as threads:
        cells = CellFile(file, threads)
        yield cells
        cells.finish()
