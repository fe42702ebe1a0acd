"""Checking a label, and choosing its positive class."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from veilboost_common.data.table import Categories
from veilboost_common.datasets import cells
from veilboost_common.datasets.columns import Column
from veilboost_common.datasets.inference import merge_slips, number_categories
from veilboost_common.datasets.names import Names, listing, quote
from veilboost_common.datasets.options import LabelInfo
from veilboost_common.errors import InputError

_CLASSES_LISTED = 100
_MOST_TEXT_CLASSES = 10_000
_POSITIVE_WORDS = {
    *("yes", "y", "true", "t", "bad", "default", "fraud", "positive", "pos", "+"),
    *("ja", "oui", "si", "sí", "sim", "wahr", "vrai", "是", "坏"),
}
_NEGATIVE_WORDS = {"no", "false", "good", "negative", "neg", "否", "好"}


def checked_label(
    column: Column, positive: str | None, place: Callable[[int], str]
) -> tuple[Column, LabelInfo]:
    """The label with numbers or with text, never both."""
    name, values = column.name, column.numbers
    if column.kind == "date":
        raise InputError(f"The label {quote(name)} holds dates. It must be numbers or classes.")
    if values is not None and column.kind == "number":
        _refuse_rows(name, np.isnan(values), "empty", place)
        _refuse_rows(name, np.isinf(values), "infinite", place)
        few = len(np.unique(values)) <= _CLASSES_LISTED
        classes = number_classes(values) if few else None
        column = Column(name, "number", values, None)
    else:
        classes = column.text or number_categories(np.asarray(values))
        classes = merge_slips(classes, shortest=1, ratio=1)
        if all(cells.plain_value(level) is not None for level in classes.levels):
            classes = _in_numeric_order(classes)
        _refuse_rows(name, classes.codes < 0, "empty", place)
        if len(classes.levels) > _MOST_TEXT_CLASSES:
            raise InputError(
                f"The label {quote(name)} has {len(classes.levels):,} different texts. "
                f"The limit is {_MOST_TEXT_CLASSES:,} classes."
            )
        complaint = f"The label {quote(name)} holds classes, not numbers: "
        column = Column(name, "category", None, classes, complaint + listing(classes.levels, 5))
    numeric = column.kind == "number"
    return column, LabelInfo(
        name=name,
        numeric=numeric,
        classes=list(classes.levels) if classes else None,
        positive=_positive(name, classes, numeric, positive),
    )


def number_classes(values: NDArray[np.floating]) -> Categories:
    return _in_numeric_order(number_categories(values))


def _in_numeric_order(classes: Categories) -> Categories:
    codes, levels = classes
    order = np.argsort([float(level) for level in levels])
    moves = np.append(np.argsort(order), -1).astype(np.int32)
    return Categories(moves[codes], [levels[at] for at in order])


def _refuse_rows(
    name: str, faulty: NDArray[np.bool_], fault: str, place: Callable[[int], str]
) -> None:
    if faulty.any():
        raise InputError(
            f"The label {quote(name)} is {fault} on {place(int(faulty.argmax()))} "
            f"({faulty.sum():,} of {len(faulty):,} rows). Remove those rows or fill them in. "
            "A data set that is only to be scored needs no --label."
        )


def _positive(
    name: str, classes: Categories | None, numeric: bool, given: str | None
) -> str | None:
    if classes is None or len(classes.levels) != 2:
        if given is not None:
            count = len(classes.levels) if classes else "many"
            raise InputError(f"--positive needs a label of two values; {quote(name)} has {count}.")
        return None
    first, second = classes.levels
    if given is not None:
        return Names(classes.levels, "label value").resolve(cells.level(given) or given)
    if numeric or cells.plain_value(first) is not None:
        return second
    for one, other in ((second, first), (first, second)):
        if one.casefold() in _POSITIVE_WORDS:
            return one
        if other.casefold() in _NEGATIVE_WORDS:
            return one
    # The event that is worth predicting is usually the rarer.
    return first if classes.codes.mean() > 0.5 else second
