"""Giving each collected column its type."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from veilboost_common.data.table import Categories, Kind
from veilboost_common.datasets import cells, dates
from veilboost_common.datasets.collector import Collector, Piece
from veilboost_common.datasets.inference import TextColumn, number_categories, recode
from veilboost_common.datasets.options import DateOrder, DecimalMark
from veilboost_common.errors import InputError

_FLOAT32_WHOLE = 1 << 24


class Column(NamedTuple):
    name: str
    kind: Kind
    numbers: NDArray[np.floating] | None
    text: Categories | None  # None where the numbers say it all
    complaint: str = ""  # why there are no numbers


def typed_columns(table: Collector) -> Iterator[Column]:
    """The label and features in order. Each one's pieces are released as it is yielded."""
    names = [name for name in table.pieces if name not in table.id]
    texts: dict[str, TextColumn] = {}
    iso_dates: dict[str, NDArray[np.float64]] = {}
    for name in names:
        if table.types.get(name) == "date" or pl.Series in map(type, table.pieces[name]):
            cells_given = _as_text(table.pieces.pop(name), table)
            if (days := _iso_days(cells_given, name, table)) is not None:
                iso_dates[name] = days
            else:
                texts[name] = _text_column(cells_given, name, table)
    kinds = {name: table.types.get(name) or text.likely_kind() for name, text in texts.items()}
    marks = {texts[name].as_numbers.proves for name in texts if kinds[name] == "number"}
    marks = (marks | {table.floats.decimal}) - {None}
    orders = {texts[name].as_dates.proves for name in texts if kinds[name] == "date"} - {None}
    order = orders.pop() if len(orders) == 1 else None
    for name in names:
        if name in texts:
            text = texts.pop(name)
            yield _from_text(text, kinds[name], _usual_mark(text, marks, table), order, table)
        elif name in iso_dates:
            yield Column(name, "date", iso_dates.pop(name), None)
        else:
            yield _from_pieces(name, table.pieces.pop(name) or [next(table.deferred)], table)


def late_categories(table: Collector) -> Iterator[str]:
    """Columns that were partly parsed as numbers, losing their spelling, and proved to be text."""
    for name, pieces in table.pieces.items():
        if name in table.types or len(set(map(type, pieces))) < 2:
            continue
        if _text_column(_as_text(pieces, table), name, table).likely_kind() == "category":
            yield name


def _from_pieces(name: str, pieces: Sequence[Piece], table: Collector) -> Column:
    kind = table.types.get(name, "number")
    if isinstance(pieces[0], pl.Series):  # deferred integers that proved too long for floats
        return _from_text(_text_column(pieces[0], name, table), kind, ".", None, table)
    values = _floats(pieces)
    for text in table.options.missing:
        sentinel = cells.number(cells.clean(text), table.floats.decimal or ".")
        if sentinel is not None:
            values = np.where(values == sentinel, np.nan, values)
    return Column(name, kind, _narrowed(values), None)


def _floats(pieces: Sequence[Piece]) -> NDArray[np.floating]:
    first: NDArray[Any] = np.asarray(pieces[0])
    if len(pieces) == 1 and first.dtype in (np.float32, np.float64):
        return first
    return np.concatenate(pieces, dtype=np.float64)


def _narrowed(values: NDArray[np.floating]) -> NDArray[np.floating]:
    """Small whole numbers are exact in half the bytes. Most other columns show a fraction early."""
    if values.dtype == np.float32 or any((np.floor(v) < v).any() for v in (values[:64], values)):
        return values
    small = np.fmin.reduce(values) > -_FLOAT32_WHOLE and np.fmax.reduce(values) < _FLOAT32_WHOLE
    return values.astype(np.float32) if small else values


def _as_text(pieces: Sequence[Piece], table: Collector) -> pl.Series:
    def spelled(piece: Piece) -> pl.Series:
        if isinstance(piece, pl.Series):
            return piece.alias("")
        codes, levels = number_categories(_floats([piece]))
        text = pl.Series([*levels, None], dtype=pl.String).gather(codes)
        return text.str.replace(".", table.floats.decimal or ".", literal=True)

    return pl.concat(map(spelled, pieces))


def _iso_days(given: pl.Series, name: str, table: Collector) -> NDArray[np.float64] | None:
    """A short cut for times, which are too many to parse one by one."""
    if table.types.get(name, "date") != "date" or table.options.missing:
        return None
    pattern = f"^(?:{cells.ISO_TIME})?$"
    if not (given.head(100).str.contains(pattern).all() and given.str.contains(pattern).all()):
        return None
    whole = given.str.replace(pattern, "${day} ${time}").str.replace(r"^(.{10}) $", "${1} 00:00:00")
    times = whole.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False, cache=False)
    gaps = times.is_null()
    if gaps.all() or (given.filter(gaps) != "").any():
        return None
    return times.to_physical().cast(pl.Float64).to_numpy() / dates.MICROSECONDS_A_DAY


def _text_column(given: pl.Series, name: str, table: Collector) -> TextColumn:
    options = table.options
    distinct = given.drop_nulls().unique()
    codes = given.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    cleaned: list[str | None] = list(map(cells.clean, distinct.to_list()))
    if missing := set(map(cells.sentinel, options.missing)):
        cleaned = [None if cells.sentinel(t or "") in missing else t for t in cleaned]
    codes, texts = recode(codes, cleaned)
    return TextColumn(name, texts, codes, table.place, options.decimal, options.date_order)


def _usual_mark(
    text: TextColumn, marks: set[DecimalMark | None], table: Collector
) -> DecimalMark | None:
    """What 1.234 or 1,234 means when nothing in its own column tells."""
    commas = any("," in cell for cell in text.texts)
    if not commas and table.floats.dot_is_decimal:
        return "."
    if len(marks) == 1:
        return next(iter(marks))
    # Files from countries that write 1.234 for a thousand are separated by semicolons.
    return None if marks or commas or table.read_as.get("separator") == ";" else "."


def _from_text(
    text: TextColumn,
    kind: Kind,
    decimal: DecimalMark | None,
    order: DateOrder | None,
    table: Collector,
) -> Column:
    try:
        if kind == "category":
            return Column(text.name, kind, text.demanded_values(decimal), text.spellings())
        return Column(text.name, kind, text.values(kind, decimal, order), text.spellings())
    except InputError as error:
        lenient = table.options.for_scoring and text.name not in (table.label, *table.types)
        if kind != "category" and not lenient:
            raise
        return Column(text.name, "category", None, text.spellings(), str(error))
