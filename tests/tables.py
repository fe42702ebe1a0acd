"""Tables in memory, for tests that need no files."""

import uuid

import numpy as np

from veilboost_common.data.aligned import AlignedTable
from veilboost_common.data.queries import Queries, sum_width
from veilboost_common.data.table import Categories, Spellings
from veilboost_common.row_sets import to_bitmap


class MemoryTable:
    """Text columns are categories, with the empty string as missing."""

    def __init__(self, columns, rows):
        self.columns, self.rows = {k: np.asarray(v) for k, v in columns.items()}, rows
        self.features = {
            name: "category" if values.dtype.kind == "U" else "number"
            for name, values in self.columns.items()
        }

    def numbers(self, name):
        return self.columns[name].astype(float)

    def categories(self, name):
        levels, codes = np.unique(np.append(self.columns[name], ""), return_inverse=True)
        return Categories(codes[:-1].astype(np.int32) - 1, levels[1:].tolist())

    def spellings(self, name):
        return Spellings(*self.categories(name))

    def holds_dates(self, name):
        return False


def table_of(columns, rows=None):
    rows = len(next(iter(columns.values()))) if rows is None else rows
    return AlignedTable(MemoryTable(columns, rows), uuid.uuid4().hex, np.arange(rows))


def mixed_columns(rng, rows, numeric=3, prefix="x"):
    """Plain numbers, then one column of each awkward kind."""
    columns = {f"{prefix}{i}": rng.normal(size=rows) for i in range(numeric)}
    columns[f"{prefix}_gaps"] = np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows))
    columns[f"{prefix}_sparse"] = np.maximum(rng.normal(size=rows) - 1.5, 0)
    columns[f"{prefix}_text"] = rng.choice(["a", "b", "c", ""], rows)
    columns[f"{prefix}_many"] = np.char.add("v", rng.zipf(1.5, rows).astype(str))
    columns[f"{prefix}_flat"] = np.ones(rows)
    return columns


def random_queries(rng, rows, count):
    """The first query covers every row, with sums at the limit of their width."""
    members = rng.random((count, rows)) < rng.random((count, 1))
    members[0] = True
    sets, most = to_bitmap(members), ((1 << sum_width(rows)) - 1) // rows
    pairs = np.zeros((2, 64 * sets.shape[1], 2), np.int32)
    pairs[0, :rows] = most, -most
    pairs[1, :rows] = rng.integers([0, -most], most, (rows, 2))
    return Queries(pairs, np.minimum(np.arange(count), 1), sets)


def mixed_parties(seed, rows, widths=(2, 3)):
    """A width of None is a party with no features."""
    rng = np.random.default_rng(seed)
    columns = [{} if n is None else mixed_columns(rng, rows, n) for n in widths]
    signal = rng.normal(size=rows)
    for some in filter(None, columns):
        signal += some["x0"] + np.sin(2 * some["x1"]) + (some["x_text"] == "b")
        signal += np.nan_to_num(some["x_gaps"], nan=-1) + (some["x_many"] == "v2")
    return [table_of(some, rows) for some in columns], signal


def labels_for(objective, signal):
    if objective == "softmax":
        return np.digitize(signal, [0, 2]).astype(float)
    if objective in ("poisson", "tweedie"):
        return np.floor(np.exp(signal / 3))
    return signal if objective else (signal > 1).astype(float)
