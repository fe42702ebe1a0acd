"""From sums to p-values, and from p-values to a selection."""

import numpy as np
from scipy import special

from veilboost_common.arrays import Array, Flags, Floats, Integers

_PEAK_STEPS = 8  # to a doubling
MAX_PEAK_CODE = 255


def peak_code(peaks: Array) -> Integers:
    """A largest entry, in deviations, is disclosed only rounded up to a step of 9%."""
    return np.ceil(_PEAK_STEPS * np.log2(np.maximum(peaks, 1))).astype(np.int64)


def peak_of(codes: Array) -> Floats:
    return 2.0 ** (codes / _PEAK_STEPS)


def shrunk_squares(deviations: Floats, step: Floats) -> Floats:
    """The square of a standardised sum, shrunk as Bennett's inequality has it.

    `step` is the most that one row adds to the sum. Where it is large, as for a sparse feature and
    rare events, the sum's tail is a Poisson's and far heavier than the normal's.
    """
    step = np.maximum(step, 1e-4)
    reach = step * np.abs(deviations)
    return 2 * ((1 + reach) * np.log1p(reach) - reach) / step**2


def chi_square_tail(statistics: Array, degrees: Array) -> Floats:
    """1 where there is no degree of freedom."""
    return np.where(degrees > 0, special.chdtrc(np.maximum(degrees, 1), statistics), 1.0)


def normal_point(tail: float) -> float:
    return -float(special.ndtri(tail))


def discoveries(p_values: Floats, rate: float) -> Flags:
    """Benjamini and Hochberg's rule."""
    ordered = np.sort(p_values)
    passing = ordered[ordered * len(ordered) <= rate * np.arange(1, len(ordered) + 1)]
    return p_values <= passing.max(initial=-1)
