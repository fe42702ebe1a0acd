"""Bins that live on a cluster's workers. Each shard is a `BinnedTable` of some of the features.

Features are dealt to the shards in turn, so any run of columns keeps every worker busy. Results
return to the columns' own order, and nothing that leaves this module depends on the dealing.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from veilboost_common.arrays import Array, Bytes, Integers, Words
from veilboost_common.crypto.randomness import derive_key
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.data.binned import BinnedTable, Bins, bin_table, binning_order, planes_hash
from veilboost_common.data.binning import Column
from veilboost_common.data.cache import Cache
from veilboost_common.data.hint_rows import listed_times_public
from veilboost_common.data.histogram import LaneHistogram, lane_histogram, pair_histogram
from veilboost_common.data.queries import Queries
from veilboost_common.training_options import Binning

SHARD_CELLS = 1 << 31  # 1.3 GB at 32 bins, and twice that while it is being binned
BUNDLE_BYTES = 64 << 20  # masked rows that travel together, since a call takes milliseconds


class Shard(NamedTuple):
    kept: Any  # stands for its BinnedTable
    columns: Integers  # the number that each of its columns has in the whole table


@dataclass(frozen=True)
class ShardedBins(Bins):
    shards: list[Shard]
    _last_fetched: dict[int, BinnedTable] = field(default_factory=dict)

    def codes(self, column: int) -> Bytes:
        return self._fetched(column).codes(0)

    def at_most(self, column: int, code: int) -> Words:
        return self._fetched(column).at_most(0, code)

    def sums(self, work: Callable[[BinnedTable, Any], Array], argument: Any) -> Array:
        """Join the (..., columns, cells) that `work` gives for each shard."""
        shared = self.runner.share(argument)
        parts = list(self.runner.map(work, ((shard.kept, shared) for shard in self.shards)))
        out = np.zeros((*parts[0].shape[:-2], len(self.columns), self.cells), parts[0].dtype)
        for shard, part in zip(self.shards, parts, strict=True):
            out[..., shard.columns, : part.shape[-1]] = part[..., : len(shard.columns), :]
        return out

    def _fetched(self, column: int) -> BinnedTable:
        if column not in self._last_fetched:
            shard = next(shard for shard in self.shards if column in shard.columns)
            own = int(shard.columns.searchsorted(column))
            self._last_fetched.clear()
            self._last_fetched[column] = self.runner.call(_one_column, shard.kept, own)
        return self._last_fetched[column]


def bins_of(table: AlignedTable, bins: int, binning: Binning, cache: Cache) -> Bins:
    """The table's bins, wherever its runner keeps them."""
    runner, names = table.runner, binning_order(table)
    if not (runner.is_remote and names):
        return bin_table(table, bins, binning, cache)
    rounds = -(-table.rows * len(names) // (SHARD_CELLS * runner.workers))
    count, shared = min(len(names), rounds * runner.workers), runner.share_table(table)
    kept = [
        runner.keep(_bin_shard, shared, names[place::count], bins, binning, place=place)
        for place in range(count)
    ]
    position = {name: at for at, name in enumerate(names)}
    found = [
        (place, column, hashed)
        for place, described in enumerate(runner.map(_describe, zip(kept)))
        for column, hashed in described
        if column.feature in position  # not the blank column of a shard of constants
    ]
    if not found:
        return bin_table(table.without(names), bins, binning, cache)
    found.sort(key=lambda one: position[one[1].feature])
    places, columns, hashes = zip(*found, strict=True)
    shards = [Shard(one, np.flatnonzero(np.equal(places, at))) for at, one in enumerate(kept)]
    return ShardedBins(table.rows, list(columns), derive_key(*hashes), shards, runner=runner)


class ShardedLaneHistogram(LaneHistogram):
    """Its pieces, which must be consecutive, go to the workers in bundles."""

    def __init__(self, table: ShardedBins, lanes: int) -> None:
        super().__init__(table, lanes)
        self._pieces: list[Words] = []
        self._first_tile = 0

    def add(self, words: Words, first_tile: int) -> None:
        if not self._pieces:
            self._first_tile = first_tile
        self._pieces.append(words)
        if sum(piece.nbytes for piece in self._pieces) >= BUNDLE_BYTES:
            self._send()

    def sums(self) -> Words:
        self._send()
        return super().sums()

    def _send(self) -> None:
        if self._pieces:
            bundle, self._pieces = (np.concatenate(self._pieces), self._first_tile), []
            super().sums()[:] += self._table.sums(_lane_sums, bundle)


lane_histogram.register(ShardedBins, ShardedLaneHistogram)


@pair_histogram.register
def _pair_histogram(table: ShardedBins, queries: Queries) -> np.ndarray:
    used, source = np.unique(queries.source, return_inverse=True)
    return table.sums(pair_histogram, Queries(queries.pairs[used], source, queries.rows))


@listed_times_public.register
def _listed_times_public(table: ShardedBins, listed: Integers, spectra: Any) -> Words:
    places = [np.flatnonzero(np.isin(listed[:, 0], shard.columns)) for shard in table.shards]
    calls = []
    for shard, own in zip(table.shards, places, strict=True):
        renumbered = listed[own]
        renumbered[:, 0] = shard.columns.searchsorted(renumbered[:, 0])
        calls.append((shard.kept, renumbered, spectra))
    rows = np.concatenate(list(table.runner.map(listed_times_public, calls)))
    return rows[np.concatenate(places).argsort()]


def _bin_shard(table: AlignedTable, names: list[str], bins: int, binning: Binning) -> BinnedTable:
    return bin_table(replace(table, selection=tuple(names)), bins, binning, Cache())


def _describe(shard: BinnedTable) -> list[tuple[Column, bytes]]:
    return [(column, planes_hash(shard.planes_of(at))) for at, column in enumerate(shard.columns)]


def _one_column(shard: BinnedTable, column: int) -> BinnedTable:
    return BinnedTable(shard.rows, [shard.columns[column]], b"", shard.planes_of(column))


def _lane_sums(shard: BinnedTable, bundle: tuple[Words, int]) -> Words:
    words, first_tile = bundle
    histogram = LaneHistogram(shard, words.shape[1])
    histogram.add(words, first_tile)
    return histogram.sums()
