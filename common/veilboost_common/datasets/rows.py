"""A few rows in memory, for online scoring."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from veilboost_common.data.table import Categories, Kind
from veilboost_common.datasets import cells, limits
from veilboost_common.datasets.inference import TextColumn, recode
from veilboost_common.datasets.names import Names, quote
from veilboost_common.errors import InputError


class RowsTable:
    """A `Table` that reads cells as a snapshot would, with no data-frame library on the path."""

    def __init__(self, values: Mapping[str, Sequence[str | float | None]]) -> None:
        lengths = {len(column) for column in values.values()}
        if len(lengths) > 1:
            raise InputError("The columns do not all have the same number of values.")
        self.rows = lengths.pop() if lengths else 0
        self._values = values
        self._names = Names(values)

    @cached_property
    def features(self) -> Mapping[str, Kind]:
        return {name: self._text(name).likely_kind() for name in self._values}

    def numbers(self, name: str) -> NDArray[np.floating]:
        column = self._values[self._names.resolve(name)]
        values = [cells.plain_value(cell) for cell in column]
        if None in values:
            text = self._text(name)
            return text.demanded_values(None if any("," in t for t in text.texts) else ".")
        return np.array(values, dtype=np.float64)

    def categories(self, name: str) -> Categories:
        return recode(np.arange(self.rows), map(cells.level, self._cells(name)))

    def _cells(self, name: str) -> list[str]:
        column = self._values[self._names.resolve(name)]
        texts = ["" if cell is None else cells.clean(str(cell)) for cell in column]
        if any(len(text) > limits.MAX_CELL_LENGTH for text in texts):
            raise limits.long_cell(f"Column {quote(name)}")
        return texts

    def _text(self, name: str) -> TextColumn:
        codes, texts = recode(np.arange(self.rows), self._cells(name))
        return TextColumn(name, texts, codes, lambda row: f"row {row + 1}")
