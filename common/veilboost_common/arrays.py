"""Array types, and the two ways in which loops are made fast: compiling and threads."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Words = NDArray[np.uint64]  # shares and masked values: their arithmetic wraps around
Integers = NDArray[np.int64]  # row numbers, and sums of rounded gradients
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_pool = ThreadPoolExecutor(THREADS, thread_name_prefix="kernel")


def kernel(function: Function) -> Function:
    """Compile with numba. Kernels check no bounds: validate a partner's shapes first."""
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map on the process's one pool. `work` must not wait for a partner or call this again."""
    items = list(items)
    return [work(items[0])] if len(items) == 1 else list(_pool.map(work, items))


def spans(count: int, size: int) -> list[slice]:
    """Cut range(count) into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def aligned_zeros(*shape: int) -> Words:
    """Words that start on a cache line, so that no vector access straddles two."""
    count = int(np.prod(shape))
    spare = np.zeros(count + 8, np.uint64)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + count].reshape(shape)
