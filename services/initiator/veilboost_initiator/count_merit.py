"""How good a split is by its class counts: information gain, gain ratio and the Gini index.

Either gain is the sum, over the branches, of a branch's weight times the divergence of its class
shares from the node's. Terms are added in fixed point, so that the secret order of the branches
cannot change a sum, and equal splits tie exactly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from veilboost_common.arrays import Flags, Floats, Integers
from veilboost_common.data.counted import Groups
from veilboost_common.training_options import Learner

_UNIT = 2.0**20


class Offers(NamedTuple):
    """Each group's best split of each node, as arrays of (nodes, groups)."""

    gain: Floats  # in rows: times bits, or times half the Gini index; -1 if none is allowed
    ratio: Floats  # the gain over the information in the split itself
    children: Integers
    candidate: Integers

    @staticmethod
    def joined(parts: Sequence["Offers"], axis: int) -> "Offers":
        return Offers(*(np.concatenate(field, axis) for field in zip(*parts, strict=True)))


def best_offers(
    learner: Learner,
    counts: Integers,
    totals: Integers,
    least: Floats,
    scale: Floats,
    groups: Groups,
) -> Offers:
    """`counts` is (nodes, classes, candidates) and `totals` is (nodes, classes), with `scale`
    units to a row. A branch lighter than `least` gets no child, and so gains nothing."""
    starts, last = groups.starts, np.cumsum(groups.sizes) - 1
    group = np.repeat(np.arange(len(starts)), groups.sizes)
    is_branch = np.ones(len(group), np.bool_)
    is_branch[last[groups.lacking]] = False
    lacking = counts[..., last] * groups.lacking
    known = (totals[..., None] - lacking)[..., group]
    binary, total = groups.binary[group], totals.sum(1)[:, None]
    gain_of = _gini_gain if learner == "cart" else _information_gain

    def by_group(values: Integers | Flags) -> Integers:
        return np.add.reduceat(values, starts, 1, np.int64)

    left, right = counts.sum(1), known.sum(1) - counts.sum(1)
    heavy = is_branch & (left >= least[:, None])
    gains = gain_of(counts, known) * heavy
    gain, children = by_group(gains), by_group(heavy)
    spread = by_group(_surprise(left, total))
    candidate = np.broadcast_to(starts, gain.shape)
    if groups.binary.any():
        allowed = heavy & binary & (right >= least[:, None])
        gains = np.where(allowed, gains + gain_of(np.maximum(known - counts, 0), known), -1)
        best = np.maximum.reduceat(gains, starts, 1)
        places = np.where(gains == best[:, group], np.arange(len(group)), len(group))
        first = np.minimum.reduceat(places, starts, 1)
        sides = (*(np.take_along_axis(side, first, 1) for side in (left, right)), lacking.sum(1))
        if learner == "c45":  # pays for the bits that name the threshold (Quinlan, JAIR 1996)
            is_new = np.diff(left, prepend=-1) != 0
            is_new[:, starts] = True
            best = (
                best - np.log2(np.maximum(by_group(allowed & is_new), 1)) * _UNIT * scale[:, None]
            )
        gain = np.where(groups.binary, best, gain)
        spread = np.where(groups.binary, sum(_surprise(side, total) for side in sides), spread)
        children = np.where(groups.binary, 2 * (best >= 0), children)
        candidate = np.where(groups.binary, first, candidate)
    in_rows = np.where(children >= 2, gain / _UNIT / scale[:, None], -1)
    return Offers(in_rows, gain / np.maximum(spread, 1), children, candidate)


def choose(learner: Learner, offers: Offers, gamma: float, room: int) -> Integers:
    """Each node's winning group, or -1. The first of equals wins."""
    fits = (offers.gain >= 0) & (offers.children <= room)
    allowed, merit = fits & (offers.gain > gamma), offers.gain
    if learner == "c45":  # the ratio alone would favour splits that part almost nothing
        mean = (offers.gain * fits).sum(1) / np.maximum(fits.sum(1), 1)
        allowed, merit = allowed & (offers.gain >= mean[:, None] * (1 - 1e-9)), offers.ratio
    return np.where(allowed.any(1), np.where(allowed, merit, -1).argmax(1), -1)


def _information_gain(counts: Integers, known: Integers) -> Integers:
    expected = np.maximum(known * counts.sum(1, keepdims=True), 1)
    ratios = np.maximum(counts * known.sum(1, keepdims=True), 1) / expected
    return _fixed((counts * np.log2(ratios)).sum(1))


def _gini_gain(counts: Integers, known: Integers) -> Integers:
    """Halved, so that with two classes it is the fall in squared error of the indicator."""
    weight, whole = (np.maximum(some.sum(1, keepdims=True), 1) for some in (counts, known))
    return _fixed((weight * (counts / weight - known / whole) ** 2).sum(1) / 2)


def _surprise(weights: Integers, total: Integers) -> Integers:
    weights = np.maximum(weights, 0)
    return _fixed(xlogy(weights, total / np.maximum(weights, 1)) / np.log(2))


def _fixed(values: Floats) -> Integers:
    return np.rint(values * _UNIT).astype(np.int64)
