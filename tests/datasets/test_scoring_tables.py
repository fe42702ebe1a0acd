"""How a model's rules read a scoring table: as in training, and whatever the other rows hold."""

import numpy as np
import pytest

from veilboost_common.data.aligned import AlignedTable
from veilboost_common.data.cache import Cache
from veilboost_common.data.owned import OwnedFeatures
from veilboost_common.data.rules import Rule, RuleSet
from veilboost_common.datasets.rows import RowsTable
from veilboost_common.errors import InputError
from veilboost_common.row_sets import to_flags


def splits_of(snapshot):
    """Every split that training could choose."""
    table = AlignedTable(snapshot, snapshot.info.uid, np.arange(snapshot.rows))
    owned = OwnedFeatures(table, 32, "quantile", {}, Cache())
    return [owned.split(at) for at in range(len(owned.candidates))]


def sides(rules, table):
    applied = RuleSet(rules)
    bitmaps = applied.second_sides(applied.read(table), slice(0, table.rows), np.arange(len(rules)))
    return to_flags(bitmaps, table.rows)


@pytest.fixture
def read_as(add, column):
    """The training category that each scored cell is taken for, in a file and alone."""

    def read_as(training, cells):
        rules = [split.rule for split in splits_of(add(column(*training)))]
        in_a_file = sides(rules, add(column(*cells), for_scoring=True))
        alone = np.hstack([sides(rules, RowsTable({"x": [cell]})) for cell in cells])
        np.testing.assert_array_equal(in_a_file, alone)
        return [
            "".join(rule.categories[0] for rule, right in zip(rules, row, strict=True) if not right)
            for row in alone.T
        ]

    return read_as


def test_a_slip_matches_its_word_whatever_the_scoring_file_holds(read_as):
    training = ["married"] * 9 + ["Married", "single", "single"]
    cells = ["Married"] * 9 + ["married", "SINGLE.", "widowed"]
    assert read_as(training, cells) == ["married"] * 10 + ["single", ""]


def test_spellings_that_training_told_apart_stay_apart(read_as):
    training = ["AAA", "Aaa", "AA", "Aa", "B"] * 3
    cells = ["AAA"] * 9 + ["Aaa", "aaa", "Aa", "AA", "b"]
    assert read_as(training, cells) == ["AAA"] * 9 + ["Aaa", "", "Aa", "AA", "B"]


def test_codes_that_differ_in_a_final_zero_stay_apart(read_as):
    training = ["1.1"] * 9 + ["1.10", "2.50", "n.v.t", "n.v.t"]
    assert read_as(training, ["1.10", "1.1", "2.5"]) == ["1.10", "1.1", "2.50"]


def test_a_number_that_has_lost_its_spelling_is_refused(add, column):
    rules = [split.rule for split in splits_of(add(column("1.1", "1.10", "2.50", "x", "x")))]
    for table in RowsTable({"x": [1.1]}), add(column("1.1", "2.5")):
        with pytest.raises(InputError, match=r"several spellings.*--types"):
            sides(rules, table)
    assert (sides(rules, RowsTable({"x": [2.5]})) == sides(rules, RowsTable({"x": ["2.50"]}))).all()


@pytest.mark.parametrize("seed", range(10))
def test_rules_send_training_rows_where_their_bins_did(add, column, seed):
    rng = np.random.default_rng(seed)
    words = ["abc", "Abc", "ABC", "abc.", "aa", "Aa", "1.1", "1.10", "1.100", "x", "xyz", "Xyz", ""]
    snapshot = add(column(*rng.choice(words, 200, p=rng.dirichlet([0.4] * len(words))), "w", "w"))
    splits = splits_of(snapshot)
    expected = [to_flags(split.second_side, snapshot.rows) for split in splits]
    np.testing.assert_array_equal(sides([split.rule for split in splits], snapshot), expected)


def test_trees_trained_on_different_spellings_each_keep_their_own_rule():
    loose = Rule(feature="x", kind="category", categories=["Aa"], missing_left=False)
    exact = loose.model_copy(update={"categories": ["AA"], "exact": ["AA"]})
    found = sides([loose, exact], RowsTable({"x": ["AA", "Aa", "aa", "b"]}))
    assert found.tolist() == [[False, False, False, True], [False, True, True, True]]


@pytest.mark.parametrize(
    ("kind", "cell", "message"),
    [("date", "45720", "held dates in training"), ("number", "2025-03-04", "holds dates here")],
)
def test_dates_and_numbers_do_not_stand_in_for_each_other(add, column, kind, cell, message):
    rules = [Rule(feature="x", kind=kind, below=20000, missing_left=True)]
    declared = add(column(cell, ""), types={"x": "category"})
    for table in add(column(cell, "")), declared, RowsTable({"x": [cell, None]}):
        with pytest.raises(InputError, match=message):
            sides(rules, table)
        assert sides(
            [rules[0].model_copy(update={"kind": {"date": "number"}.get(kind, "date")})], table
        ).tolist() == [[True, False]]
    for table in add(column("NA"), types={"x": "date"}), add(column("-")), RowsTable({"x": [None]}):
        assert sides(rules, table).tolist() == [[False]]
