"""Deciding what a column holds, from all of its distinct cells."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from veilboost_common.data.table import Categories, Kind
from veilboost_common.datasets import cells, dates
from veilboost_common.datasets.names import quote
from veilboost_common.datasets.options import DateOrder, DecimalMark
from veilboost_common.errors import InputError

# Up to this many distinct words among many numbers are strays, however often they occur.
_FEW_WORDS = 5
_SAMPLE = 200
_MARKS: tuple[DecimalMark, ...] = (".", ",")
_MOST_UNITS = 3
# A word before a number counts only with a fraction, since `Branch 12` is a code.
_with_unit = re.compile(
    r"-?[0-9][0-9., ]*?(?: ([^\W\d][\w/.]{0,9})|(?<=[.,][0-9])[0-9]*([^\W\d]{1,9}))"
    r"|-?([^\W\d]{1,4}\.?) ?-?[0-9]+(?:[., ][0-9]{3})*[.,][0-9]+"
).fullmatch

Style = TypeVar("Style", DecimalMark, DateOrder)


class Reading(Generic[Style]):
    """A column's distinct cells parsed in the style, of two, that fits more of them."""

    def __init__(
        self,
        texts: Sequence[str],
        parse: Callable[[str, Style], float | None],
        styles: Sequence[Style],
    ) -> None:
        absent = [cells.is_absent(text) for text in texts]
        self.by_style: dict[Style, NDArray[np.float64]] = {
            style: np.array(
                [None if gap else parse(t, style) for t, gap in zip(texts, absent, strict=True)],
                dtype=np.float64,
            )
            for style in styles
        }
        fits = {style: int((~np.isnan(v)).sum()) for style, v in self.by_style.items()}
        best = max(styles, key=fits.__getitem__)
        self.values = self.by_style[best]
        self.parsed = ~np.isnan(self.values)
        self.unparsed = ~self.parsed & ~np.array(absent, dtype=bool)
        self.words = self.unparsed & np.isnan(list(self.by_style.values())).all(axis=0)
        self.disputed = np.zeros(len(texts), dtype=bool)
        for style in styles:
            if fits[style] == fits[best]:
                self.disputed |= self.parsed & (self.by_style[style] != self.values)
        # Only a column that one style reads whole tells how the rest of the file is written.
        self.proves: Style | None = (
            best if min(fits.values()) < fits[best] and not self.unparsed.any() else None
        )


@dataclass
class TextColumn:
    name: str
    texts: Sequence[str]  # distinct and cleaned
    codes: NDArray[np.int32]  # positions in `texts`; -1 is missing
    place: Callable[[int], str]  # where a row is in the source
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None

    @cached_property
    def as_numbers(self) -> Reading[DecimalMark]:
        marks: list[DecimalMark] = [self.decimal or "."]
        if not self.decimal and any("," in text or "." in text for text in self.texts):
            marks.append(",")
        return Reading(self.texts, cells.number, marks)

    @cached_property
    def as_dates(self) -> Reading[DateOrder]:
        orders: list[DateOrder] = [self.date_order or "day-first"]
        if not self.date_order and not all(text[:4].isdigit() for text in self.texts):
            orders.append("month-first")
        return Reading(self.texts, dates.days, orders)

    @cached_property
    def _sample(self) -> Sequence[str]:
        return self.texts[:: len(self.texts) // _SAMPLE + 1]

    @cached_property
    def _is_prose(self) -> bool:
        """Spares a column of names or addresses from being parsed in full."""
        if len(self.texts) < _SAMPLE:
            return False
        sample = TextColumn(self.name, self._sample[1:], self.codes, self.place)
        return bool((sample.as_numbers.words & sample.as_dates.words).mean() > 0.5)

    @cached_property
    def _unit(self) -> str | None:
        """The usual word in a column of amounts such as `12.5 kg`, `RM 3.20` or `7.00 CR`."""
        if len(self.texts) <= cells.FEW_NUMBERS:
            return None
        words = [t for t in self._sample if all(cells.number(t, mark) is None for mark in _MARKS)]
        units = Counter(m[m.lastindex or 0] for word in words if (m := _with_unit(word)))
        tenth = len(self._sample) / 10
        amounts = len(words) - units.total() < tenth < units.total()
        return units.most_common(1)[0][0] if amounts and len(units) <= _MOST_UNITS else None

    @property
    def _resembles_dates(self) -> bool:
        alike = sum(dates.resembles_date(text) is not None for text in self._sample)
        return len(self.texts) > cells.FEW_NUMBERS and alike > 0.9 * len(self._sample)

    def likely_kind(self) -> Kind:
        """A number or date column may still hold strays, which `values` refuses."""
        if self._unit:
            return "number"
        if self._resembles_dates:
            return "date"
        if self._is_prose:
            return "category"
        if not self.as_numbers.words.any():
            return "number"
        if self.as_dates.parsed.sum() > self.as_numbers.parsed.sum():
            return "date" if self._outweighs_words(self.as_dates, few=0) else "category"
        return "number" if self._outweighs_words(self.as_numbers, cells.FEW_NUMBERS) else "category"

    def _outweighs_words(self, reading: Reading[Style], few: int) -> bool:
        values, words = int(reading.parsed.sum()), int(reading.words.sum())
        if values > cells.FEW_NUMBERS:
            return words <= max(_FEW_WORDS, values / 10)
        counts = np.bincount(self.codes + 1, minlength=len(self.texts) + 1)[1:]
        if values <= few and (counts[reading.words] > 1).any():
            return False
        return words <= _FEW_WORDS and counts[reading.parsed].sum() > counts[reading.words].sum()

    def values(
        self, kind: Kind, decimal: DecimalMark | None = None, order: DateOrder | None = None
    ) -> NDArray[np.float64]:
        """Each row's number or date. `decimal` and `order` settle what the column leaves open."""
        if kind == "date":
            doubt = "could be day-first or month-first. Say which with --date-order."
            return self._settle(self.as_dates, order, "date", doubt)
        doubt = "could have a decimal mark or a thousands mark. Give --decimal . or --decimal ,"
        return self._settle(self.as_numbers, decimal, "number", doubt)

    def demanded_values(self, decimal: DecimalMark | None = None) -> NDArray[np.float64]:
        """The column as a model that was trained on numbers or dates needs it."""
        if self._is_prose:
            word = next(
                t
                for t in self._sample[1:]
                if cells.number(t, ".") is None and not cells.is_absent(t)
            )
            raise InputError(
                f"Column {quote(self.name)} holds text such as {quote(word)}, not numbers."
            )
        dated = (
            self.as_numbers.unparsed.any()
            and self.as_dates.parsed.sum() > self.as_numbers.parsed.sum()
        )
        return self.values("date" if dated else "number", decimal)

    def _settle(
        self, reading: Reading[Style], usual: Style | None, what: str, doubt: str
    ) -> NDArray[np.float64]:
        values = reading.values
        if reading.unparsed.any():
            fault = f"is not a {what}"
            if what == "date":
                fault += " in a known spelling, such as 2025-03-04"
            elif self._unit:
                fault += f": the column has the unit {quote(self._unit)}"
            if reading.unparsed.sum() > reading.words.sum():
                fault = f"is not written like the column's other {what}s"
            raise self.refusal(
                reading.unparsed,
                f"{fault}. Correct it, name it with --missing if it means missing, "
                "or make the column a category with --types.",
            )
        if reading.disputed.any():
            if usual is None:
                raise self.refusal(reading.disputed, doubt)
            values = reading.by_style[usual]
        return np.append(values, np.nan)[self.codes]

    def refusal(self, faulty: NDArray[np.bool_], complaint: str) -> InputError:
        row = int(np.append(faulty, False)[self.codes].argmax())
        cell = quote(self.texts[self.codes[row]])
        return InputError(f"Column {quote(self.name)}, {self.place(row)}: {cell} {complaint}")

    def spellings(self) -> Categories:
        return recode(self.codes, map(cells.level, self.texts))


def merge_slips(categories: Categories, shortest: int = 3, ratio: int = 4) -> Categories:
    """Gives a stray `Married` to `married`, if that is `ratio` times as common as each other form.

    A word's spellings merge all or not at all, so that scoring can match them either by their gist
    or exactly. Numbers, and texts shorter than `shortest`, may be codes whose spelling matters.
    """
    codes, levels = categories
    gists = list(map(cells.gist, levels))
    if len(set(gists)) == len(gists):
        return categories
    counts = np.bincount(codes + 1, minlength=len(levels) + 1)[1:]
    commonest = {gists[at]: at for at in counts.argsort(stable=True)}
    apart = {
        gist
        for at, gist in enumerate(gists)
        if at != (to := commonest[gist])
        and (len(gist) < shortest or cells.is_plain_number(gist) or counts[to] < ratio * counts[at])
    }
    return recode(codes, (levels[at if g in apart else commonest[g]] for at, g in enumerate(gists)))


def recode(codes: NDArray[np.integer], texts: Iterable[str | None]) -> Categories:
    """Sorts the texts that `codes` point to and merges equal ones. None is missing."""
    texts = list(texts)
    levels = sorted({text for text in texts if text is not None})
    position: dict[str | None, int] = {text: code for code, text in enumerate(levels)}
    moves = np.array([position.get(text, -1) for text in texts] + [-1], dtype=np.int32)
    return Categories(moves[codes], levels)


def number_categories(values: NDArray[np.floating]) -> Categories:
    distinct, codes = np.unique(values, return_inverse=True)
    # Through str, a float32 0.1 is "0.1" and not "0.10000000149".
    return recode(codes, (None if v != v else cells.number_text(float(str(v))) for v in distinct))


def date_categories(values: NDArray[np.floating]) -> Categories:
    distinct, codes = np.unique(values, return_inverse=True)
    texts = (None if np.isnan(v) else cells.level(dates.date_text(v)) for v in distinct.tolist())
    return recode(codes, texts)
