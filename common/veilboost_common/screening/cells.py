"""Puts a feature's rows into a few cells, without looking at any label."""

import math
from typing import NamedTuple

import numpy as np

from veilboost_common.arrays import Array, Bytes, Integers
from veilboost_common.data.binning import bin_feature
from veilboost_common.data.table import Kind, Table

# A sum over fewer rows says too much about each of them.
MIN_BIN_ROWS = 20
_LEVELS_LISTED = 5


class Cells(NamedTuple):
    codes: Bytes
    counts: Integers
    has_missing: bool  # then the last cell holds the missing values


def number_cells(table: Table, name: str, bins: int) -> Cells:
    """Quantile bins. A constant has one."""
    for column, codes in bin_feature(table, name, bins, "quantile"):
        return Cells(codes, np.array(column.counts), column.has_missing)
    return Cells(np.zeros(table.rows, np.uint8), np.array([table.rows]), False)


def dealt_categories(table: Table, name: str, hands: int) -> Cells:
    """Deal the categories, commonest first, to the emptiest cell. Missing is one of them."""
    slots = table.categories(name).codes + 1
    counts = np.bincount(slots)
    cell_of, sizes = np.zeros(len(counts), np.uint8), [0] * hands
    for slot in _commonest_first(counts).tolist():
        cell_of[slot] = hand = sizes.index(min(sizes))
        sizes[hand] += int(counts[slot])
    return Cells(cell_of[slots], np.array([size for size in sizes if size]), False)


def evidence_cells(table: Table, name: str, bins: int) -> Cells:
    """The bins of `iv`: none has fewer than MIN_BIN_ROWS rows."""
    if table.features[name] == "category":
        cells = _commonest_categories(table, name, bins)
    else:
        cells = number_cells(table, name, bins)
    counts, has_missing = cells.counts.tolist(), cells.has_missing
    merged = np.arange(len(counts), dtype=np.uint8)
    while len(counts) > 1 and min(counts) < MIN_BIN_ROWS:
        small, present = counts.index(min(counts)), len(counts) - has_missing
        if small == present:
            # A few missing values have no neighbour, and change the largest bin least.
            other, has_missing = counts.index(max(counts)), False
            other = 0 if other == small else other
        elif present == 1:
            other, has_missing = 1, False
        else:
            neighbours = [cell for cell in (small - 1, small + 1) if 0 <= cell < present]
            other = min(neighbours, key=counts.__getitem__)
        counts[other] += counts[small]
        del counts[small]
        merged[merged == small] = other
        merged[merged > small] -= 1
    codes = cells.codes if len(counts) == len(merged) else merged[cells.codes]
    return Cells(codes, np.array(counts), has_missing)


def describe_evidence_cells(table: Table, name: str, bins: int) -> list[str]:
    """What each bin holds, in words for the feature's owner."""
    codes, counts, _ = evidence_cells(table, name, bins)
    kind = table.features[name]
    if kind == "category":
        slots, levels = table.categories(name)
        values = np.where(slots < 0, np.nan, slots)
    else:
        values = table.numbers(name)

    def describe(held: Array) -> str:
        present = held[~np.isnan(held)]
        if kind == "category":
            found = np.unique(present).astype(int)
            words = [levels[level] for level in found[:_LEVELS_LISTED]]
            words += [f"{len(found) - _LEVELS_LISTED:,} more"] * (len(found) > _LEVELS_LISTED)
        elif len(present):
            ends = np.unique([present.min(), present.max()])
            words = [" to ".join(_written(end, kind) for end in ends)]
        else:
            words = []
        return ", ".join(words + ["(missing)"] * (len(present) < len(held)))

    return [describe(values[codes == cell]) for cell in range(len(counts))]


def _written(value: float, kind: Kind) -> str:
    return str(np.datetime64(math.floor(value), "D")) if kind == "date" else f"{value:.7g}"


def _commonest_categories(table: Table, name: str, bins: int) -> Cells:
    """A bin each, commonest first. The last of them takes all the rest."""
    slots = table.categories(name).codes + 1
    counts = np.bincount(slots)
    order = 1 + _commonest_first(counts[1:])
    cell_of = np.full(len(counts), min(len(order), bins), np.uint8)
    cell_of[order] = np.minimum(np.arange(len(order)), bins - 1)
    codes = cell_of[slots]
    return Cells(codes, np.bincount(codes), bool(counts[0]))


def _commonest_first(counts: Array) -> Integers:
    return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
