"""Chooses each feature's bins and gives every row its bin."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from pydantic import BaseModel

from veilboost_common.arrays import Array, Bytes, kernel
from veilboost_common.data.table import Categories, Kind, Table
from veilboost_common.datasets.cells import gist
from veilboost_common.training_options import Binning

MAX_CATEGORIES = 2048  # rarer ones share the pool
_LARGEST = float(np.finfo(np.float32).max)


class Column(BaseModel):
    """The meaning of one stored column of codes.

    A number's code counts the thresholds that it reaches. A category's is its place in
    `categories`, and any other value takes the code after those; a feature with more categories
    than bins spreads over several columns. Missing values, if there are any, have the last code.
    """

    feature: str
    kind: Kind
    thresholds: list[float] = []
    categories: list[str] = []
    exact: list[str] = []  # as in a `Rule`
    # Instead: code 0 is any value outside `categories`, the pool of rare ones, and 1 the rest.
    pools_rare: bool = False
    has_missing: bool
    counts: list[int]  # rows with each code

    @property
    def cells(self) -> int:
        return len(self.counts)


def single_precision(values: Array) -> Array:
    """Splits compare float32, as XGBoost's do. Infinities become the extreme finite values."""
    return np.clip(values, -_LARGEST, _LARGEST).astype(np.float32, copy=False)


def bin_feature(table: Table, name: str, bins: int, binning: Binning) -> list[tuple[Column, Bytes]]:
    """The feature's columns with their codes: none for a constant, and at most bins + 1 cells."""
    if table.features[name] == "category":
        columns = list(_bin_categories(name, table.categories(name), bins))
    else:
        columns = [_bin_numbers(table, name, bins, binning)]
    return [(column, codes) for column, codes in columns if np.count_nonzero(column.counts) > 1]


def _bin_numbers(table: Table, name: str, bins: int, binning: Binning) -> tuple[Column, Bytes]:
    values = single_precision(table.numbers(name))
    ordered = np.sort(values)
    ordered = ordered[: np.searchsorted(ordered, np.float32(np.nan))]
    if binning == "quantile":
        starts = _equal_counts(ordered, bins)
        below, above = ordered[starts - 1], ordered[starts]
        middle = (below.astype(np.float64) / 2 + above / 2).astype(np.float32)
        thresholds = np.where(middle > below, middle, above)
    else:
        thresholds, starts = _equal_widths(ordered, bins)
    counts = np.diff(starts, prepend=0, append=len(ordered)).tolist()
    missing = len(values) - len(ordered)
    codes = np.empty(len(values), np.uint8)
    _assign(values, thresholds, codes)
    column = Column(
        feature=name,
        kind=table.features[name],
        thresholds=thresholds.tolist(),
        has_missing=missing > 0,
        counts=counts + [missing] * (missing > 0),
    )
    return column, codes


def _equal_widths(ordered: Array, bins: int) -> tuple[Array, Array]:
    finite = ordered[np.abs(ordered) < _LARGEST]
    if not len(finite):
        return finite, np.empty(0, np.int64)
    edges = np.linspace(float(finite[0]), float(finite[-1]), bins + 1)[1:-1].astype(np.float32)
    starts, first = np.unique(np.searchsorted(ordered, edges), return_index=True)
    return edges[first][starts > 0], starts[starts > 0]


@kernel
def _equal_counts(ordered: Array, bins: int) -> Array:
    """Where each bin but the first starts. Bins that ties leave unused go to the other values."""
    starts, found, rows = np.empty(bins, np.int64), 0, len(ordered)
    for row in range(1, rows):
        if ordered[row] != ordered[row - 1]:
            starts[found] = row
            found += 1
            if found == bins:
                break
    if found < bins:
        return starts[:found]
    found, start = 0, 0
    while found < bins - 1:
        first = last = start + max(1, (rows - start) // (bins - found)) - 1
        while first > start and ordered[first - 1] == ordered[last]:
            first -= 1
        while last + 1 < rows and ordered[last + 1] == ordered[first]:
            last += 1
        # A run of ties that would fill a bin alone gets one to itself.
        heavy = last + 1 - first >= (rows - start) / (bins - found)
        start = first if first > start and (heavy or last + 1 == rows) else last + 1
        if start == rows:
            break
        starts[found] = start
        found += 1
    return starts[:found]


@kernel
def _assign(values: Array, thresholds: Array, codes: Bytes) -> None:
    # Comparing with every threshold vectorises, and beats a binary search up to 255 of them.
    tile = np.empty(1024, np.int32)
    for start in range(0, len(values), len(tile)):
        some, out = values[start : start + len(tile)], codes[start:]
        for i in range(len(some)):
            tile[i] = some[i] != some[i]
        for threshold in thresholds:
            for i in range(len(some)):
                tile[i] += not some[i] < threshold
        for i in range(len(some)):
            out[i] = tile[i]


def _bin_categories(name: str, categories: Categories, bins: int) -> Iterator[tuple[Column, Bytes]]:
    levels, names = categories
    forms = Counter(map(gist, names))
    slots = levels + 1  # slot 0 is missing
    counts = np.bincount(slots, minlength=len(names) + 1)[1:]
    frequent = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
    kept = np.sort(frequent[counts[frequent] >= np.clip(len(levels) // 1000, 1, 10)])
    has_missing = bool(counts.sum() < len(levels))
    has_rare = bool(counts[kept].sum() < counts.sum())
    parts = np.array_split(kept, max(1, -(-len(kept) // (bins - 1))))
    for part in parts:
        last = part is parts[-1]
        code_of = np.full(len(names) + 1, len(part), np.uint8)
        code_of[part + 1] = np.arange(len(part))
        code_of[0] = len(part) + (last and has_missing)
        named = [names[i] for i in part]
        yield _category_column(name, named, forms, code_of[slots], last and has_missing)
    if has_rare:
        code_of = np.zeros(len(names) + 1, np.uint8)
        code_of[kept + 1] = code_of[0] = 1
        named = [names[i] for i in kept]
        column, codes = _category_column(name, named, forms, code_of[slots], False)
        yield column.model_copy(update={"pools_rare": True, "counts": column.counts[:2]}), codes


def _category_column(
    name: str, categories: list[str], forms: Counter[str], codes: Bytes, has_missing: bool
) -> tuple[Column, Bytes]:
    counts = np.bincount(codes, minlength=len(categories) + 1 + has_missing).tolist()
    column = Column(
        feature=name,
        kind="category",
        categories=categories,
        exact=[category for category in categories if forms[gist(category)] > 1],
        has_missing=has_missing,
        counts=counts,
    )
    return column, codes
