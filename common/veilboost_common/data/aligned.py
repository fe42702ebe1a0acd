"""The rows and features of a table that one job works on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from veilboost_common.arrays import Array, Integers
from veilboost_common.crypto.randomness import derive_key
from veilboost_common.data.runner import IN_PROCESS, Runner
from veilboost_common.data.table import Categories, Kind, Spellings, Table


@dataclass(frozen=True)
class AlignedTable:
    source: Table
    source_id: str  # differs between any two tables whose contents differ
    picked: Integers  # rows of the source, in the order that the parties share
    selection: tuple[str, ...] | None = None  # None is every feature
    runner: Runner = IN_PROCESS  # where its features are binned, summed and screened

    @property
    def rows(self) -> int:
        return len(self.picked)

    @cached_property
    def features(self) -> Mapping[str, Kind]:
        kinds = self.source.features
        wanted = set(kinds if self.selection is None else self.selection)
        return {name: kind for name, kind in kinds.items() if name in wanted}

    def numbers(self, name: str) -> Array:
        return self.source.numbers(name).take(self.picked)

    def categories(self, name: str) -> Categories:
        codes, levels = self.source.categories(name)
        return Categories(codes.take(self.picked), levels)

    def spellings(self, name: str) -> Spellings:
        spellings = self.source.spellings(name)
        return spellings._replace(codes=spellings.codes.take(self.picked))

    def holds_dates(self, name: str) -> bool:
        return self.source.holds_dates(name)

    def without(self, names: Iterable[str | None]) -> "AlignedTable":
        dropped = set(names)
        return replace(self, selection=tuple(n for n in self.features if n not in dropped))

    def key(self) -> bytes:
        return derive_key(self.source_id, self.picked.tobytes(), *self.features)
