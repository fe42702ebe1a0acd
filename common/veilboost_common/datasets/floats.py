"""Turning a batch's columns of numbers into floats at once, where that loses nothing.

This is only a short cut. A column that it leaves as text is parsed by `cells.number`.
"""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from veilboost_common.datasets import cells
from veilboost_common.datasets.options import DatasetOptions, DecimalMark

_POINTED = f"^{cells.PLAIN_NUMBER}$"
_WITH_COMMA = _POINTED.replace(r"\.", ",")
_GROUPED = {
    ".": r"^-?[1-9][0-9]{0,2}(,[0-9]{3}){1,4}(\.[0-9]+)?$",
    ",": r"^-?[1-9][0-9]{0,2}(\.[0-9]{3}){1,4}(,[0-9]+)?$",
}
_CELL = pl.col("cell")
_ADORNMENT = r"[$€£¥(]"
# An amount without its currency sign, and with a minus for an accountant's brackets.
_BARE = (
    _CELL.str.replace(r"^\(([$€£¥]?[0-9][0-9.,]*)\)$", "-${1}")
    .str.replace(r"^(-?)[$€£¥](-?[0-9])", "${1}${2}")
    .str.replace(r"([0-9]) ?€$", "${1}")
)


def _spellings(texts: Iterable[str]) -> list[str]:
    return sorted({spell(text) for text in texts for spell in (str, str.upper, str.title)})


class FloatReader:
    """Learns, batch by batch, which columns hold numbers and how the source writes them."""

    def __init__(self, columns: set[int], options: DatasetOptions) -> None:
        self.decimal: DecimalMark | None = options.decimal
        self.comma_may_be_decimal = True
        self.numeric = columns
        # Columns that Polars' own parser can read, given `missing_seen` as its null values.
        self.simple = set(columns)
        self.missing_seen: set[str] = set()
        # Columns of too many numbers to be categories, whose spelling is therefore of no use.
        self._measured: set[int] = set()
        # Columns of whole numbers so far, which parse faster as integers.
        self._whole = set(columns)
        self._started = False
        self._missing = _spellings([*cells.MISSING, "NaN", *options.missing])
        self._placeholders = _spellings(cells.PLACEHOLDERS)

    @property
    def dot_is_decimal(self) -> bool:
        return self.decimal == "." or not (self.decimal or self.comma_may_be_decimal)

    def dtype(self, column: int) -> type[pl.DataType]:
        """What to parse a simple column as. Among whole numbers, `1,5` may be a category."""
        doubtful = self.decimal == "," and column not in self._measured
        return pl.Int64 if doubtful or column in self._whole else pl.Float64

    def read(self, texts: dict[int, pl.Series]) -> dict[int, NDArray[np.float64]]:
        tried = [at for at in texts if at in self.numeric]
        if not tried:
            return {}
        # One long column, since a query for each would take most of the time on a wide table.
        given = pl.concat([texts[at].alias("cell") for at in tried], rechunk=True)
        long = given.to_frame().lazy().select(_CELL.str.strip_chars(" ")).collect()
        adorned = given.str.contains(_ADORNMENT).fill_null(False)
        if adorned.any():
            long = long.select(_BARE)
        self.decimal = self.decimal or self._decimal_shown(long, len(tried))
        found = long.lazy().select(**self._readings()).collect()
        values, lossless, ungrouped, grouped, missing, placeholder = (
            column.to_numpy().reshape(len(tried), -1) for column in found
        )
        self.missing_seen.update(given.filter(found["missing"]).unique())
        padded = given.str.ends_with(" ").fill_null(False).to_numpy().reshape(len(tried), -1)
        bare = ~adorned.to_numpy().reshape(len(tried), -1).any(axis=1)
        exact = (lossless | missing).all(axis=1) & bare
        simple = (ungrouped | missing).all(axis=1) & bare & ~padded.any(axis=1)
        readable = (ungrouped | grouped | missing | placeholder).all(axis=1)
        values = np.where(missing, np.nan, values) if self.missing_seen else values
        self._note_fractions(given, tried)
        floats = {}
        for row, at in enumerate(tried):
            unproven = readable[row] and not exact[row] and at not in self._measured
            if unproven and len(np.unique(values[row])) > cells.FEW_NUMBERS + 1:
                self._measured.add(at)
            if exact[row] or (readable[row] and at in self._measured):
                floats[at] = values[row]
            else:
                self.numeric.discard(at)
            if at not in floats or not simple[row]:
                self.simple.discard(at)
        return floats

    def _note_fractions(self, given: pl.Series, tried: list[int]) -> None:
        if not self._whole:
            return
        whole = given.cast(pl.Int64, strict=False).is_not_null() | given.is_in(self._missing)
        rows = whole.fill_null(True).to_numpy().reshape(len(tried), -1).all(axis=1)
        broken = self._whole.intersection(np.array(tried)[~rows].tolist())
        # A late fraction costs its block a second reading, so the guess may fail only once.
        self._whole = set() if broken and self._started else self._whole - broken
        self._started = True

    def _readings(self) -> dict[str, pl.Expr]:
        value, grouped = _CELL, pl.repeat(False, pl.len())
        lossless = ungrouped = _CELL.str.contains(_POINTED)
        if not self.dot_is_decimal:
            lossless = ungrouped = lossless & ~_CELL.str.contains(".", literal=True)
        if self.decimal:
            grouped = _CELL.str.contains(_GROUPED[self.decimal])
            value = value.str.replace_all("," if self.decimal == "." else ".", "", literal=True)
        if self.decimal == ",":
            ungrouped = _CELL.str.contains(_WITH_COMMA)
            value = value.str.replace(",", ".", literal=True)
        return {
            "value": value.cast(pl.Float64, strict=False),
            "lossless": (lossless & ~_CELL.str.contains(cells.PADDED_FRACTION)).fill_null(True),
            "ungrouped": ungrouped.fill_null(True),
            "grouped": grouped.fill_null(False),
            "missing": _CELL.is_in(self._missing).fill_null(False),
            "placeholder": _CELL.is_in(self._placeholders).fill_null(False),
        }

    def _decimal_shown(self, long: pl.DataFrame, columns: int) -> DecimalMark | None:
        """The mark under which more columns are all numbers."""
        absent = _CELL.is_null() | _CELL.is_in(self._missing + self._placeholders)
        fits = long.lazy().select(
            point=absent | _CELL.str.contains(f"{_POINTED}|{_GROUPED['.']}"),
            comma=absent | _CELL.str.contains(f"{_WITH_COMMA}|{_GROUPED[',']}"),
        )
        point, comma = (fit.to_numpy().reshape(columns, -1).all(axis=1) for fit in fits.collect())
        if not self.comma_may_be_decimal:
            return "." if (point & ~comma).any() else None
        if point.sum() == comma.sum():
            return None
        return "." if point.sum() > comma.sum() else ","
