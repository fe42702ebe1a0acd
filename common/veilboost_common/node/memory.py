"""Keeps freed memory at hand while work runs, and gives it back when the work ends."""

import ctypes
import gc
import platform
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -2, -3, -8
# Time for an error to be reported and dropped.
_REPORTING_SECONDS = 1.0

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_work_failed = threading.Event()


def manage_memory() -> None:
    """Call it before any thread starts, since a thread keeps the arena that it first gets."""
    if _glibc:
        # By default each frame's buffers come fresh from the system, a page fault at a time.
        _glibc.mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        _glibc.mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        _glibc.mallopt(_M_TOP_PAD, 16 << 20)
        # Or up to eight arenas a core would each keep such a reserve at its top, where
        # malloc_trim reaches only in the first.
        _glibc.mallopt(_M_ARENA_MAX, 1)
    threading.Thread(target=_collect_after_failures, name="memory", daemon=True).start()


@contextmanager
def releasing_memory() -> Iterator[None]:
    try:
        yield
    except BaseException:
        _work_failed.set()
        raise
    finally:
        _trim()


def _collect_after_failures() -> None:
    """An error's traceback ties all that the work held into a cycle, and an idle node never
    allocates enough to start a collection. One pauses every call, so successes go without."""
    while _work_failed.wait():
        _work_failed.clear()
        time.sleep(_REPORTING_SECONDS)
        gc.collect()
        _trim()


def _trim() -> None:
    if _glibc:
        _glibc.malloc_trim(0)
