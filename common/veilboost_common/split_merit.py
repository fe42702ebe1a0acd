"""How good a split is, in plaintext: exactly, and in the fixed point of the sealed search.

With A = HL + lambda, B = HR + lambda and D = GL - G A / (A + B),

    gain = (A + B) D^2 / (A B) + a constant of the node,

so candidates are ranked by their *merit*, D^2 / (A B), or by its logarithm, their *score*.
Sums are arrays of (nodes, 2, candidates): each left side's hessian, then its gradient.
"""

from dataclasses import dataclass

import numpy as np

from veilboost_common.arrays import Array, Flags, Floats, Integers
from veilboost_common.data.candidates import Layout

OCTAVE = 128  # score units per doubling


def _middle_logs(bits: int) -> Integers:
    """The score of the middle of each mantissa's range. Integers agree on every platform."""
    middles = [(2 << bits) + 2 * mantissa + 1 for mantissa in range(1 << bits)]
    return np.array([(m**OCTAVE).bit_length() - 1 - (bits + 1) * OCTAVE for m in middles])


@dataclass(frozen=True, eq=False)
class Precision:
    """A logarithm looks up the mantissa's first bits, and adds the next ones as they are."""

    table_bits: int
    added_bits: int
    table: Integers

    @property
    def bits(self) -> int:
        return self.table_bits + self.added_bits


FINE = Precision(5, 2, _middle_logs(5) - 1)
COARSE = Precision(4, 0, _middle_logs(4))  # for probes, which only stand for their block


@dataclass(frozen=True)
class Totals:
    """The initiator's private integers. A side is allowed if its H + lam reaches 2^min_exponent."""

    hessian: Integers
    gradient: Integers
    lam: int
    min_exponent: int

    @property
    def both_sides(self) -> Integers:
        return self.hessian + 2 * self.lam

    @property
    def least_merit(self) -> Floats:
        """Above every forbidden candidate's, and every one whose D is lost in rounding."""
        least = 2.0**self.min_exponent
        return 4 / (least * np.maximum(self.both_sides - least, least))

    def weights(self, width: int) -> Integers:
        """round(2^i G / (A + B)) as (bits of A, nodes): with them D needs no fraction bits."""
        bit, total = np.arange(width)[:, None], np.maximum(self.both_sides, 1)
        return ((self.gradient << bit + 1) + total) // (2 * total) * (total >> bit > 0)


def exponent_scores(exponents: Integers, min_exponent: int, width: int) -> Integers:
    """A side that is too light counts as so heavy that its candidate cannot win."""
    return OCTAVE * np.where(exponents < min_exponent, 3 * width + 4, exponents)


def to_score(merits: Floats, width: int) -> Integers:
    """Infinity becomes a score that no candidate reaches."""
    return np.rint(OCTAVE * np.minimum(np.log2(merits), 2 * width + 1)).astype(np.int64)


def improved(best: Floats, scores: Integers, width: int) -> Floats:
    """The merits after a sealed challenge: higher where the score is higher, else as they were."""
    return np.where(scores > to_score(best, width), 2 ** (scores / OCTAVE), best)


def exact_best(sums: Integers, totals: Totals, permits: Flags | None) -> tuple[Floats, Integers]:
    """Each node's best merit, and the first candidate that has it.

    `permits` says of each candidate whether it may win with D >= 0, and whether with D < 0.
    """
    total, least = np.maximum(totals.both_sides, 1)[:, None], 1 << totals.min_exponent
    a = sums[:, 0] + totals.lam
    b = total - a
    d = (sums[:, 1] * total - totals.gradient[:, None] * a) / total
    allowed = (a >= least) & (b >= least)
    if permits is not None:
        allowed &= np.where(d < 0, permits[1], permits[0])
    merits = d * d * allowed / np.maximum(a * b, 1)
    return merits.max(1), merits.argmax(1)


def sealed_best(
    sums: Integers, totals: Totals, permits: Flags | None, layout: Layout, width: int
) -> tuple[Integers, Integers]:
    """The twin of the sealed search: each node's best score, and the candidate that has it."""
    layout = layout.for_level(len(sums))
    entrants = np.broadcast_to(np.arange(layout.loose), (len(sums), layout.loose))
    if layout.blocks:
        coarse = sealed_scores(sums, totals, permits, width, COARSE)
        starts = block_groups(layout)
        strength = coarse[:, starts[..., None] + np.arange(layout.probes)].max(-1)
        finalists = starts[np.arange(layout.finalists), strength.argmax(-1)]
        members = finalists[..., None] + np.arange(layout.block_size)
        entrants = np.concatenate([entrants, members.reshape(len(sums), -1)], 1)
    scores = np.take_along_axis(sealed_scores(sums, totals, permits, width, FINE), entrants, 1)
    return scores.max(1), entrants[np.arange(len(sums)), scores.argmax(1)]


def block_groups(layout: Layout) -> Integers:
    """The first candidate of each block, dealt into a group for each finalist.

    Dealing parts neighbouring features, which are often alike in strength.
    """
    blocks = np.arange(-(-layout.blocks // layout.finalists) * layout.finalists)
    blocks -= layout.finalists * (blocks >= layout.blocks)
    return layout.loose + layout.block_size * blocks.reshape(-1, layout.finalists).T


def sealed_scores(
    sums: Integers, totals: Totals, permits: Flags | None, width: int, precision: Precision
) -> Integers:
    def log(x: Array) -> tuple[Integers, Integers]:
        x = np.maximum(x, 1)
        exponent = np.frexp(x)[1].astype(np.int64) - 1
        mantissa = (x << precision.bits >> exponent) - (1 << precision.bits)
        rest = mantissa & (1 << precision.added_bits) - 1
        return exponent, precision.table[mantissa >> precision.added_bits] + rest

    a = sums[:, 0] + totals.lam
    d = sums[:, 1] - sum((a >> i & 1) * row[:, None] for i, row in enumerate(totals.weights(width)))
    size = np.where(d < 0, ~d, d)  # the ones' complement costs no gate
    if permits is not None:
        size *= np.where(d < 0, permits[1], permits[0])
    exponent, mantissa = log(size)
    scores = 2 * (OCTAVE * exponent + mantissa)
    for exponent, mantissa in log(a), log(totals.both_sides[:, None] - a):
        scores -= exponent_scores(exponent, totals.min_exponent, width) + mantissa
    return scores
