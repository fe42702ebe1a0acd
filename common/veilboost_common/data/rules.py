"""A party's own splits, as it stores them and as it applies them to raw values."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from veilboost_common.arrays import Array, Flags, Integers, Words, kernel
from veilboost_common.data.binning import single_precision
from veilboost_common.data.table import Kind, Table

U = np.uint64


class Rule(BaseModel):
    """Which rows go left. A missing value that training never met goes right."""

    feature: str
    kind: Kind
    below: float | None = None  # numbers and dates under this go left; None is all of them
    categories: list[str] = []  # these go left, and any other right, unless `others_left`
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


class RuleSet:
    """Many rules, laid out once so that applying them to even one row is quick."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        # For each feature, a number for each category that a rule names. All others are 0.
        self._features: dict[tuple[str, bool], dict[str, int]] = {}
        for rule in rules:
            known = self._features.setdefault(_input_of(rule), {})
            for category in rule.categories:
                known.setdefault(category, len(known) + 1)
        place = {feature: i for i, feature in enumerate(self._features)}
        self._input = np.array([place[_input_of(rule)] for rule in rules], np.int64)
        self._below = np.array([np.inf if r.below is None else r.below for r in rules], np.float32)
        self._missing_left = np.array([rule.missing_left for rule in rules], np.bool_)
        self._swapped = np.array([rule.swapped for rule in rules], np.bool_)
        tables = [self._left_categories(rule) for rule in rules]
        self._table_start = np.cumsum([0, *map(len, tables)])
        self._tables = np.concatenate([np.empty(0, np.bool_), *tables])

    def read(self, table: Table) -> Array:
        """The values that the rules need, as (features, rows). Columns are bound by name."""
        values = np.empty((len(self._features), table.rows), np.float32)
        for out, ((name, is_category), known) in zip(values, self._features.items(), strict=True):
            if is_category:
                codes, levels = table.categories(name)
                out[:] = np.array([*(known.get(level, 0) for level in levels), np.nan])[codes]
            else:
                out[:] = single_precision(table.numbers(name))
        return values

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
            known = self._features[_input_of(rule)]
            cell_of = np.full(len(known) + 1, len(rule.categories))
            cell_of[[known[name] for name in rule.categories]] = np.arange(len(rule.categories))
            cells = cell_of[np.nan_to_num(column).astype(np.int64)]
        else:
            cells = np.searchsorted(np.array(rule.thresholds, np.float32), column, "right")
        return branches[np.where(np.isnan(column), -1, cells)]

    def _left_categories(self, rule: Rule) -> Flags:
        if rule.kind != "category":
            return np.empty(0, np.bool_)
        known = self._features[_input_of(rule)]
        left = np.full(len(known) + 1, rule.others_left)
        left[[known[category] for category in rule.categories]] = not rule.others_left
        return left


def _input_of(rule: Rule) -> tuple[str, bool]:
    return rule.feature, rule.kind == "category"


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
