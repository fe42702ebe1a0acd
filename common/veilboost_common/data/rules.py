"""A party's own splits, as it stores them and as it applies them to raw values."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from veilboost_common.arrays import Array, Flags, Integers, Words, kernel
from veilboost_common.data.binning import single_precision
from veilboost_common.data.table import Kind, Table
from veilboost_common.datasets.cells import gist, is_plain_number
from veilboost_common.datasets.names import quote
from veilboost_common.errors import InputError

U = np.uint64


class Rule(BaseModel):
    """Which rows go left. A missing value that training never met goes right."""

    feature: str
    kind: Kind
    below: float | None = None  # numbers and dates under this go left; None is all of them
    categories: list[str] = []  # these go left, and any other right, unless `others_left`
    # Those of `categories` that training told from another spelling, such as `AA` from `Aa`.
    # The rest match any text with their gist.
    exact: list[str] = []
    others_left: bool = False
    missing_left: bool
    swapped: bool = False  # the left rows go to the second child
    # A multiway split has these instead of sides. There is a branch for each range between the
    # thresholds, or for each of `categories` and then any other; the last is for missing values.
    thresholds: tuple[float, ...] = ()
    branches: tuple[int, ...] = ()


NO_BRANCH = 0  # a multiway split lacks the row's value; real branches count from 1

# Per tree, the rule at each of the owner's nodes, numbered as `protocols.levels` does.
TreeRules = dict[int, Rule]


class _Vocabulary:
    """Numbers the texts that one feature's rules can tell apart. All others are 0."""

    def __init__(self) -> None:
        # For each gist, the number of each exact spelling, and under None that of any other.
        self._numbers: dict[str, dict[str | None, int]] = {}
        self._size = 1

    def learn(self, rule: Rule) -> None:
        for category in rule.categories:
            forms = self._numbers.setdefault(gist(category), {})
            for form in (None, category) if category in rule.exact else (None,):
                if form not in forms:
                    forms[form] = self._size
                    self._size += 1

    def places(self, rule: Rule) -> Integers:
        """For each number, its place in the rule's categories, or the place after those."""
        places = np.full(self._size, len(rule.categories))
        for place, category in enumerate(rule.categories):
            forms = self._numbers[gist(category)]
            places[forms[category] if category in rule.exact else [*forms.values()]] = place
        return places

    def read(self, table: Table, name: str) -> tuple[Array, Array]:
        """The column's codes, and the number of each code."""
        codes, levels, from_numbers = table.spellings(name)
        numbers: list[float] = []
        for level in levels:
            forms = self._numbers.get(gist(level), {None: 0})
            if from_numbers and len(forms) > 1 and is_plain_number(level):
                raise InputError(
                    f"Column {quote(name)} holds {quote(level)} as a number, but in training it "
                    "had several spellings, each a category of its own. Give it as text: for a "
                    "file, with --types COLUMN=category."
                )
            numbers.append(forms.get(level, forms[None]))
        return codes, np.array([*numbers, np.nan], np.float32)


class BoundColumns:
    """The columns of a table that some rules need, checked once and then read for any rows."""

    def __init__(self, columns: list[tuple[Array, Array | None]]) -> None:
        self._columns = columns

    def values(self, rows: slice) -> Array:
        """(features, rows)."""
        values = np.empty((len(self._columns), rows.stop - rows.start), np.float32)
        with np.errstate(over="ignore"):
            for out, (cells, numbers) in zip(values, self._columns, strict=True):
                out[:] = cells[rows] if numbers is None else numbers[cells[rows]]
        return single_precision(values)


class RuleSet:
    """Many rules, laid out once so that applying them to even one row is quick."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._features = {_input_of(rule): _Vocabulary() for rule in rules}
        for rule in rules:
            self._features[_input_of(rule)].learn(rule)
        place = {feature: i for i, feature in enumerate(self._features)}
        self._input = np.array([place[_input_of(rule)] for rule in rules], np.int64)
        self._below = np.array([np.inf if r.below is None else r.below for r in rules], np.float32)
        self._missing_left = np.array([rule.missing_left for rule in rules], np.bool_)
        self._swapped = np.array([rule.swapped for rule in rules], np.bool_)
        tables = [self._left_categories(rule) for rule in rules]
        self._table_start = np.cumsum([0, *map(len, tables)])
        self._tables = np.concatenate([np.empty(0, np.bool_), *tables])

    def bind(self, table: Table) -> BoundColumns:
        """Columns are bound by name. What a row reads as never depends on the other rows."""
        return BoundColumns(
            [
                known.read(table, name)
                if kind == "category"
                else (_ordered(table, name, kind), None)
                for (name, kind), known in self._features.items()
            ]
        )

    def read(self, table: Table) -> Array:
        """The values that the rules need, as (features, rows)."""
        return self.bind(table).values(slice(0, table.rows))

    def second_sides(self, values: Array, rows: slice, which: Integers) -> Words:
        """For the rules `which`, bitmaps of the `rows` that go to the second child."""
        flags = np.zeros((len(which), -(-(rows.stop - rows.start) // 64) * 64), np.bool_)
        _apply(
            values,
            rows.start,
            rows.stop,
            which,
            (self._input, self._table_start),
            self._below,
            (self._tables, self._missing_left, self._swapped),
            flags,
        )
        return np.packbits(flags, axis=1, bitorder="little").view(U)

    def branches(self, values: Array, rows: slice, which: int) -> Array:
        """For one multiway rule, the branch of each of the `rows`."""
        rule, column = self._rules[which], values[self._input[which], rows]
        branches = np.array(rule.branches, np.uint16)
        if rule.kind == "category":
            cell_of = self._features[_input_of(rule)].places(rule)
            cells = cell_of[np.nan_to_num(column).astype(np.int64)]
        else:
            cells = np.searchsorted(np.array(rule.thresholds, np.float32), column, "right")
        return branches[np.where(np.isnan(column), -1, cells)]

    def _left_categories(self, rule: Rule) -> Flags:
        if rule.kind != "category":
            return np.empty(0, np.bool_)
        named = self._features[_input_of(rule)].places(rule) < len(rule.categories)
        return named != rule.others_left


def _input_of(rule: Rule) -> tuple[str, Kind]:
    return rule.feature, rule.kind


def _ordered(table: Table, name: str, kind: Kind) -> Array:
    values = table.numbers(name)
    if table.holds_dates(name) == (kind == "date") or np.isnan(values).all():
        return values
    if kind == "date":
        raise InputError(
            f"Column {quote(name)} held dates in training, but holds plain numbers here, as when a "
            "spreadsheet saves serial numbers. Write them like 2025-03-04; for a file with "
            "20250304, give --types COLUMN=date."
        )
    raise InputError(
        f"Column {quote(name)} held plain numbers in training, but holds dates here. Write them as "
        "the training data did, or train again on dates."
    )


@kernel
def _apply(
    values: Array,
    start: int,
    stop: int,
    which: Integers,
    places: tuple[Integers, Integers],
    below: Array,
    flags: tuple[Flags, Flags, Flags],
    out: Flags,
) -> None:
    (inputs, table_start), (tables, missing_left, swapped) = places, flags
    for n, rule in enumerate(which):
        column, second = values[inputs[rule], start:stop], out[n]
        left_categories = tables[table_start[rule] : table_start[rule + 1]]
        threshold, if_missing, swap = below[rule], missing_left[rule], swapped[rule]
        if len(left_categories):
            for i in range(len(column)):
                value = column[i]
                second[i] = (if_missing if value != value else left_categories[int(value)]) == swap
        else:
            for i in range(len(column)):
                value = column[i]
                second[i] = ((value < threshold) | (if_missing & (value != value))) == swap
