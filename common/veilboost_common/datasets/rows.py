"""A few rows in memory, for online scoring."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from veilboost_common.data.table import Categories, Kind, Spellings
from veilboost_common.datasets import cells, limits
from veilboost_common.datasets.inference import TextColumn, merge_slips, recode
from veilboost_common.datasets.names import Names, quote
from veilboost_common.errors import InputError

Cell = str | float | None


class RowsTable:
    """A `Table` that reads cells as a snapshot would, with no data-frame library on the path."""

    def __init__(self, values: Mapping[str, Sequence[Cell]], missing: Sequence[str] = ()) -> None:
        """`missing` are further texts that mean missing, as for `dataset add --missing`."""
        lengths = {len(column) for column in values.values()}
        if len(lengths) > 1:
            raise InputError("The columns do not all have the same number of values.")
        self.rows = lengths.pop() if lengths else 0
        self._values = values
        self._missing = set(map(cells.sentinel, missing))
        self._names = Names(values)

    @classmethod
    def of_row(cls, row: Mapping[str, Cell], missing: Sequence[str] = ()) -> Self:
        table = cls({name: [cell] for name, cell in row.items()}, missing)
        table.rows = 1  # even with no columns, for a model that uses none of this party's
        return table

    @cached_property
    def features(self) -> Mapping[str, Kind]:
        return {name: self._text(name).likely_kind() for name in self._values}

    def numbers(self, name: str) -> NDArray[np.floating]:
        values = [cells.plain_value(cell) for cell in self._column(name)]
        if None in values:
            text = self._text(name)
            return text.demanded_values(None if any("," in t for t in text.texts) else ".")
        return np.array(values, dtype=np.float64)

    def categories(self, name: str) -> Categories:
        codes, levels, _ = self.spellings(name)
        return merge_slips(Categories(codes, levels))

    def spellings(self, name: str) -> Spellings:
        spelled = recode(np.arange(self.rows), map(cells.level, self._cells(name)))
        return Spellings(*spelled, any(isinstance(cell, float) for cell in self._column(name)))

    def holds_dates(self, name: str) -> bool:
        return cells.are_dates(cells.clean(c) for c in self._column(name) if isinstance(c, str))

    def _column(self, name: str) -> Sequence[Cell]:
        column = self._values[self._names.resolve(name)]
        if not self._missing:
            return column
        return [None if cells.sentinel(str(cell)) in self._missing else cell for cell in column]

    def _cells(self, name: str) -> list[str]:
        texts = ["" if cell is None else cells.clean(str(cell)) for cell in self._column(name)]
        if any(len(text) > limits.MAX_CELL_LENGTH for text in texts):
            raise limits.long_cell(f"Column {quote(name)}")
        return texts

    def _text(self, name: str) -> TextColumn:
        codes, texts = recode(np.arange(self.rows), self._cells(name))
        return TextColumn(name, texts, codes, lambda row: f"row {row + 1}")
