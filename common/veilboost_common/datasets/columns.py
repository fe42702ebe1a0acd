"""Giving each collected column its type."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from veilboost_common.data.table import Categories, Kind
from veilboost_common.datasets import cells
from veilboost_common.datasets.collector import Collector, Piece
from veilboost_common.datasets.inference import TextColumn, number_categories, recode
from veilboost_common.datasets.options import DateOrder, DecimalMark
from veilboost_common.errors import InputError


class Column(NamedTuple):
    name: str
    kind: Kind
    numbers: NDArray[np.floating] | None
    text: Categories | None  # None where the numbers say it all
    complaint: str = ""  # why there are no numbers


def typed_columns(table: Collector) -> Iterator[Column]:
    """The label and features in order. Each one's pieces are released as it is yielded."""
    names = [name for name in table.pieces if name not in table.id]
    texts = {
        name: _text_column(name, table)
        for name in names
        if table.types.get(name) == "date"
        or any(isinstance(piece, pl.Series) for piece in table.pieces[name])
    }
    kinds = {name: table.types.get(name) or text.likely_kind() for name, text in texts.items()}
    marks = {texts[name].as_numbers.proves for name in texts if kinds[name] == "number"} - {None}
    if table.pointed:
        marks.add(".")
    orders = {texts[name].as_dates.proves for name in texts if kinds[name] == "date"} - {None}
    order = orders.pop() if len(orders) == 1 else None
    missing = [
        cells.number(cells.clean(t), table.options.decimal or ".") for t in table.options.missing
    ]
    sentinels = [value for value in missing if value is not None]
    for name in names:
        if name in texts:
            text = texts.pop(name)
            yield _from_text(text, kinds[name], _usual_mark(text, marks, table), order, table)
            continue
        pieces = table.pieces.pop(name)
        values = np.asarray(pieces[0]) if len(pieces) == 1 else np.concatenate(pieces)
        if sentinels:
            values = np.where(np.isin(values, np.array(sentinels, values.dtype)), np.nan, values)
        yield Column(name, table.types.get(name, "number"), values, None)


def _usual_mark(
    text: TextColumn, marks: set[DecimalMark | None], table: Collector
) -> DecimalMark | None:
    """What 1.234 or 1,234 means when nothing in its own column tells."""
    if len(marks) == 1:
        return next(iter(marks))
    # Files from countries that write 1.234 for a thousand are separated by semicolons.
    doubt = marks or table.read_as.get("separator") == ";" or any("," in t for t in text.texts)
    return None if doubt else "."


def _from_text(
    text: TextColumn,
    kind: Kind,
    decimal: DecimalMark | None,
    order: DateOrder | None,
    table: Collector,
) -> Column:
    try:
        if kind == "category":
            return Column(text.name, kind, text.demanded_values(decimal), text.categories())
        return Column(text.name, kind, text.values(kind, decimal, order), text.categories())
    except InputError as error:
        if kind != "category" and (not table.options.for_scoring or text.name in table.types):
            raise
        return Column(text.name, "category", None, text.categories(), str(error))


def _text_column(name: str, table: Collector) -> TextColumn:
    column = pl.concat([_as_text(piece).alias("cell") for piece in table.pieces.pop(name)])
    distinct = column.drop_nulls().unique()
    codes = column.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    missing = {(cells.level(text) or "").lower() for text in table.options.missing}
    cleaned = map(cells.clean, distinct.to_list())
    codes, texts = recode(
        codes,
        (None if missing and (cells.level(t) or "").lower() in missing else t for t in cleaned),
    )
    options = table.options
    return TextColumn(name, texts, codes, table.place, options.decimal, options.date_order)


def _as_text(piece: Piece) -> pl.Series:
    if isinstance(piece, pl.Series):
        return piece
    codes, levels = number_categories(piece)
    return pl.Series([*levels, None], dtype=pl.String).gather(codes)
