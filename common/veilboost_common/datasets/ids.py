"""Ids are text. These rules make two exports of one id equal, and refuse ids that cannot match."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from veilboost_common.datasets import cells
from veilboost_common.datasets.names import quote
from veilboost_common.errors import InputError

# "NA" is absent from this set: it is also a country's code and a name.
_NO_ID = cells.MISSING - {"na", "nat"}
_JOINER = "\x1f"
_whole_float = re.compile(r"(-?[0-9]{1,15})[.,](?:0{1,2}|0{4,})|(-?[0-9]{4,15})[.,]000").fullmatch
_grouped = re.compile(r"[1-9][0-9]{0,2}(?:,[0-9]{3})+").fullmatch
# R writes 100000 so, without loss.
_round_number = re.compile(r"[1-9]e\+(?:0[0-9]|1[0-4])").fullmatch
_rounded = re.compile(r"-?[0-9](?:[.,][0-9]+[eE]\+?|[eE]\+)[0-9]+|-?[0-9]{16,}[.,]0+").fullmatch
# Ids that the rules above leave alone, but for the tokens in _NO_ID. Only the rest pass through
# Python, which keeps ten million ids quick.
_ORDINARY = r"^[0-9A-Za-z_\x{4e00}-\x{9fff}-]{5,}$|^[0-9]+$|^[A-Za-z][!-~]{5,}$"


def normalise_id(values: Sequence[str]) -> str:
    """The text on which a row is matched, from the cells of its key."""
    return _JOINER.join(map(_normalise_part, values))


def _normalise_part(given: str) -> str:
    text = cells.clean(given)
    if len(text) > 1 and text[0] == text[-1] == '"':
        text = cells.clean(text[1:-1])
    if text.lower() in _NO_ID:
        raise InputError("The id is empty." if not text else f"The id is missing ({quote(text)}).")
    if _JOINER in text:
        raise InputError(f"The id {quote(text)} holds a control character.")
    if whole := _whole_float(text):
        return whole[1] or whole[2]
    if _grouped(text):
        return text.replace(",", "")
    if _round_number(text):
        return str(int(float(text)))
    if _rounded(text):
        raise InputError(
            f"The id {quote(text)} has lost digits, as long numbers do in a spreadsheet or a "
            "floating-point column. Export the ids again, as text."
        )
    return text


def normalise_ids(given: pl.DataFrame, place: Callable[[int], str]) -> pl.Series:
    """`normalise_id` of each row, refusing repeats. `place` says where a row is in the source."""
    parts = pl.DataFrame([_normalise_column(column, place) for column in given])
    ids = parts.select(pl.concat_str(pl.all(), separator=_JOINER).alias("id")).to_series()
    hashes = np.sort(ids.hash().to_numpy())  # far quicker than comparing texts
    if (hashes[1:] == hashes[:-1]).any() and len(repeats := ids.is_duplicated().arg_true()):
        first = ids[repeats[0]]
        places = " and ".join(place(row) for row in (ids == first).arg_true()[:5])
        raise InputError(
            f"The id {quote(first.replace(_JOINER, ', '))} is repeated, on {places}. "
            f"{len(repeats):,} rows share an id with another. Keep one row for each id, "
            "or give --id for each column of the key."
        )
    return ids


def _normalise_column(column: pl.Series, place: Callable[[int], str]) -> pl.Series:
    column = column.fill_null("").clone()
    unusual = (~column.str.contains(_ORDINARY)).arg_true()
    normalised: list[str] = []
    try:
        normalised.extend(map(_normalise_part, column.gather(unusual)))
    except InputError as error:
        where = place(unusual[len(normalised)])
        raise InputError(f"Column {quote(column.name)}, {where}: {error}") from None
    return column.scatter(unusual, normalised) if normalised else column
