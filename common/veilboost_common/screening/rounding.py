"""Rounds a vector to integers by rounding its running total.

Rounded one by one, tied values would all err the same way and bias a sum with the labels. This
way each entry errs by less than 1 and the errors cancel, so a mean of zero stays exactly zero.
"""

from veilboost_common.arrays import kernel

_FRACTION_BITS = 32
HALF = 1 << _FRACTION_BITS - 1  # where a running total starts


@kernel
def to_fixed(value: float) -> int:
    return int(value * (1 << _FRACTION_BITS))


@kernel
def round_along(fixed: int, total: int) -> tuple[int, int]:
    """The entry and the new total. The total may wrap around, since the entry is an int32."""
    after = total + fixed
    return (after >> _FRACTION_BITS) - (total >> _FRACTION_BITS), after
