"""One tree's gradients: exact for its leaves, and rounded to small integers for its searches."""

import math

import numpy as np

from veilboost_common.arrays import Array, Floats, Integers, Words, kernel
from veilboost_common.crypto.bits import transpose
from veilboost_common.crypto.randomness import Stream
from veilboost_common.data.queries import Queries, room_for_sums
from veilboost_common.row_sets import count_ones, lowest_one, to_bitmap, words_for
from veilboost_common.split_merit import Totals

U = np.uint64


class Gradients:
    """`gradient` and `hessian` are weighted, and zero outside the tree's sample of rows."""

    def __init__(
        self,
        gradient: Floats,
        hessian: Floats,
        reg_lambda: float,
        min_child_weight: float,
        rounding: Stream,
    ) -> None:
        self.gradient, self.hessian, self._reg_lambda = gradient, hessian, reg_lambda
        self.drawn = to_bitmap(hessian > 0)
        rows = len(gradient)
        room = room_for_sums(rows)
        self._choose_gradient_scale(room)
        self._choose_hessian_scale(room, min_child_weight)
        self._pairs = np.zeros((1, 64 * words_for(rows), 2), np.int32)
        scales = self._hessian_scale, self._gradient_scale
        _round(hessian, gradient, scales, rounding.words(rows), self._pairs.reshape(-1))
        # Bit slices: for each word of a row set, the 32 planes of the hessian, then the gradient's.
        self._planes = transpose(self._pairs.view(U).reshape(-1, 64).T).reshape(-1, 64)

    def queries(self, rows: Words) -> Queries:
        return Queries(self._pairs, np.zeros(len(rows), np.int64), rows)

    def totals(self, rows: Words) -> Totals:
        counts = _count_planes(self._planes, rows).reshape(-1, 2, 32)
        hessian, gradient = (
            (counts @ (1 << np.arange(32))).astype(np.int32).astype(np.int64).T.copy()
        )
        return Totals(hessian, gradient, self._lam, self._min_exponent)

    def exact_sums(self, rows: Words) -> Floats:
        """(nodes, 3): G, H, and the sum of g^2 / h, which no partition's G^2 / H can pass."""
        return _sum_over_rows(self.gradient, self.hessian, rows & self.drawn)

    def merit_for_gain(self, totals: Totals, gain: float) -> Floats:
        """The merit at which a node's split would gain this much."""
        lam, squared = self._reg_lambda * self._hessian_scale, totals.gradient.astype(float) ** 2
        once, twice = (np.maximum(totals.hessian + n * lam, 1) for n in (1, 2))
        scaled = gain * self._gradient_scale * (self._gradient_scale / self._hessian_scale)
        merits = (scaled + squared / once - squared / twice) / np.maximum(totals.both_sides, 1)
        return np.maximum(merits, totals.least_merit)

    def _choose_gradient_scale(self, room: int) -> None:
        # No sum, and no D, passes the total of the positive or of the negative gradients.
        largest = (np.abs(self.gradient).sum() + abs(self.gradient.sum())) / 2
        self._gradient_scale = room / largest if largest > 1e-200 else 1.0
        if self._gradient_scale >= 2 and _is_whole(2 * self.gradient):
            self._gradient_scale = self._gradient_scale // 2 * 2

    def _choose_hessian_scale(self, room: int, min_child_weight: float) -> None:
        """Makes lambda + min_child_weight a power of two, so that a side's weight is tested by its
        exponent alone. A sum under two units is raised to two, which excludes empty sides."""
        least = self._reg_lambda + min_child_weight
        scale, self._min_exponent = room / max(self.hessian.sum() + 2 * least, 1e-200), 1
        if scale * least >= 2:
            self._min_exponent = math.frexp(scale * least)[1] - 1
            scale = 2**self._min_exponent / least
        if scale >= 1 and _is_whole(self.hessian):  # counts of rows stay exact
            scale //= 1
        self._hessian_scale, top = scale, 1 << self._min_exponent
        self._lam = top - min(max(1, round(min_child_weight * scale)), top)


@kernel
def _is_whole(values: Floats) -> bool:
    for value in values:  # noqa: SIM110 (numba has no generator expressions)
        if value != np.floor(value):
            return False
    return True


@kernel
def _round(
    hessian: Floats, gradient: Floats, scales: tuple[float, float], noise: Words, pairs: Array
) -> None:
    """Stochastically, so that sums are unbiased however few units a row gets."""
    for row in range(len(hessian)):
        first, second = np.int32(noise[row] >> U(44)), np.int32(noise[row] & U(0xFFFFF))
        pairs[2 * row] = np.floor(hessian[row] * scales[0] + first * 2.0**-20)
        pairs[2 * row + 1] = np.floor(gradient[row] * scales[1] + second * 2.0**-20)


@kernel
def _count_planes(planes: Words, sets: Words) -> Integers:
    counts = np.zeros((len(sets), 64), np.int64)
    for word in range(len(planes)):
        some = planes[word]
        for n in range(len(sets)):
            members, out = sets[n, word], counts[n]
            if members:
                for plane in range(len(some)):
                    out[plane] += np.int64(count_ones(some[plane] & members))
    return counts


@kernel
def _sum_over_rows(gradient: Floats, hessian: Floats, sets: Words) -> Floats:
    sums = np.empty((len(sets), 3))
    for n in range(len(sets)):
        first = second = third = 0.0
        for word, members in enumerate(sets[n]):
            while members:
                row = U(64 * word) + lowest_one(members)
                first += gradient[row]
                second += hessian[row]
                third += gradient[row] * gradient[row] / hessian[row]
                members &= members - U(1)
        sums[n, 0], sums[n, 1], sums[n, 2] = first, second, third
    return sums
