"""SoftSpokenOT (Roy, CRYPTO 2022) at k = 4: any number of correlated 1-of-2 OTs from 128.

The sender ends with keys q and q ^ delta, and the receiver with the one that it chose. Both
expand their seeds in bulk with no message; choosing then costs 32 bits an OT. This state lives
only in memory and only moves forward, since using an OT twice would reveal its choice.
"""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from veilboost_common.arrays import Array, Words, kernel
from veilboost_common.crypto.bits import transpose
from veilboost_common.crypto.randomness import Permutation, Stream

U = np.uint64

GROUPS = 32
GROUP_BITS = 4  # bit b of group g is bit 32 b + g of a key
LEAVES = 1 << GROUP_BITS
# OTs expanded at once. It starts small for short sessions and grows to amortise the calls.
_FIRST_BATCH, _LARGEST_BATCH = 1 << 13, 1 << 17
_SPARE_BATCHES, _STEP_GROUPS = 4, 4


class _Extension:
    def __init__(self, seeds: Sequence[Sequence[bytes | None]], hash_key: bytes, columns: int):
        streams = [[Stream(seed) if seed else None for seed in group] for group in seeds]
        self._permute = Permutation(hash_key)
        self._pool = np.empty((0, columns), U)
        self._spares: deque[Words] = deque()
        self._steps = _expand(streams, columns, self._spares)
        self.used = 0

    def stock(self) -> None:
        """Expand the next batch, unless one is ready."""
        while not self._spares:
            next(self._steps)

    def stock_a_little(self) -> None:
        """Work ahead of need, for less time than a flight takes."""
        if len(self._spares) < _SPARE_BATCHES:
            next(self._steps)

    def _take(self, count: int) -> tuple[Words, int]:
        """The next rows of the pool, and the serial number of the first."""
        parts, first = [self._pool[:0]], self.used
        self.used += count
        while count:
            if not len(self._pool):
                self.stock()
                self._pool = self._spares.popleft()
            parts.append(self._pool[:count])
            self._pool = self._pool[count:]
            count -= len(parts[-1])
        return parts[1] if len(parts) == 2 else np.concatenate(parts), first

    def hash(self, keys: Words, serial: int, blocks: Array) -> tuple[Words, Words]:
        """pi(pi(x) ^ tweak) ^ pi(x) (Guo, Katz, Wang and Yu, S&P 2020), left as its two terms.

        `keys` is (OTs, sides, 2). The tweak is the OT's serial number and a block number from
        `blocks`, which is (count, 1), or (count, OTs) for each OT's own.
        """
        inner = self._permute(keys)
        tweaked = np.empty((len(blocks), *keys.shape), U)
        _tweak(inner.reshape(-1), keys.shape[1], serial, blocks, tweaked.reshape(len(blocks), -1))
        return inner, self._permute(tweaked)


class Receiver(_Extension):
    def __init__(self, seeds: Sequence[Sequence[bytes]], hash_key: bytes) -> None:
        super().__init__(seeds, hash_key, 3)

    def choose(self, choices: Words, depth: int) -> tuple[Words, Words, int]:
        """One OT for each of the low `depth` bits of each choice.

        Returns the request, the chosen keys as (OTs, 1, 2), and the first serial number.
        """
        pool, serial = self._take(len(choices) * depth)
        request, keys = np.zeros(request_words(len(pool)), U), np.empty((len(pool), 1, 2), U)
        _choose(pool.reshape(-1), choices, depth, request.view(np.uint32), keys.reshape(-1))
        return request, keys, serial


class Sender(_Extension):
    """In each group, seed j is the receiver's seed j ^ (the group's bits of delta)."""

    def __init__(self, seeds: Sequence[Sequence[bytes | None]], hash_key: bytes, delta: Words):
        super().__init__(seeds, hash_key, 2)
        self._delta = delta

    def both_keys(self, request: Array) -> tuple[Words, int]:
        """For a request viewed as uint32: keys as (OTs, 2, 2), and the first serial number."""
        pool, serial = self._take(len(request))
        keys = np.empty((len(pool), 2, 2), U)
        _correct(pool.reshape(-1), request, self._delta[0], self._delta[1], keys.reshape(-1))
        return keys, serial


def _expand(
    streams: Sequence[Sequence[Stream | None]], columns: int, batches: deque[Words]
) -> Iterator[None]:
    """Adds to `batches` without end, in short steps."""
    size = _FIRST_BATCH
    while True:
        # An odd number of cache lines in a row keeps the rows from evicting each other.
        words, size = size // 64 + 8, min(2 * size, _LARGEST_BATCH)
        leaves = np.zeros((LEAVES, words), U)
        views = [leaf.data.cast("B") for leaf in leaves]
        planes = np.empty((2 * columns, GROUPS, words), U)
        for group, some in enumerate(streams):
            for stream, view in zip(some, views, strict=True):
                if stream:
                    stream.fill(view)
            _fold(leaves, planes, group)
            if group % _STEP_GROUPS == _STEP_GROUPS - 1:
                yield
        batches.append(transpose(planes.reshape(-1, words)))
        yield


def request_words(ots: int) -> int:
    return (ots + 1) // 2


@kernel
def _fold(leaves: Words, planes: Words, group: int) -> None:
    """Plane b is the XOR of the leaves whose number has bit b; a fifth is the XOR of them all."""
    for bit in range(GROUP_BITS - 1, -1, -1):
        plane = planes[bit, group]
        for j in range(1 << bit):
            lower, upper = leaves[j], leaves[j + (1 << bit)]
            keep = ~U(0) if j else U(0)
            for i in range(len(plane)):
                plane[i] = plane[i] & keep ^ upper[i]
                lower[i] ^= upper[i]
    if len(planes) > GROUP_BITS:
        total, plane = leaves[0], planes[GROUP_BITS, group]
        for i in range(len(plane)):
            plane[i] = total[i]


@kernel
def _choose(pool: Words, choices: Words, depth: int, request: Array, keys: Words) -> None:
    ot = U(0)
    for choice in choices:
        for _ in range(depth):
            keys[U(2) * ot] = pool[U(3) * ot]
            keys[U(2) * ot + U(1)] = pool[U(3) * ot + U(1)]
            request[ot] = pool[U(3) * ot + U(2)] ^ -(choice & U(1))
            choice >>= U(1)
            ot += U(1)


@kernel
def _correct(pool: Words, request: Array, delta_low: U, delta_high: U, keys: Words) -> None:
    for i in range(len(request)):
        correction = U(request[i]) | U(request[i]) << U(32)
        first = pool[2 * i] ^ correction & delta_low
        second = pool[2 * i + 1] ^ correction & delta_high
        keys[4 * i], keys[4 * i + 1] = first, second
        keys[4 * i + 2], keys[4 * i + 3] = first ^ delta_low, second ^ delta_high


@kernel
def _tweak(inner: Words, sides: int, serial: int, blocks: Array, out: Words) -> None:
    for n in range(len(blocks)):
        target, numbers = out[n], blocks[n]
        if len(numbers) == 1:
            number = U(numbers[0])
            for i in range(len(inner) // 2):
                target[2 * i] = inner[2 * i] ^ U(serial + (i >> (sides - 1)))
                target[2 * i + 1] = inner[2 * i + 1] ^ number
        else:
            for i in range(len(numbers)):
                target[2 * i] = inner[2 * i] ^ U(serial + i)
                target[2 * i + 1] = inner[2 * i + 1] ^ U(numbers[i])
