import random
from datetime import date, datetime

import numpy as np
import pytest

from veilboost_common.datasets import floats
from veilboost_common.datasets.rows import RowsTable
from veilboost_common.errors import InputError

MANY = [str(number) for number in range(100)]
NAN = float("nan")


@pytest.mark.parametrize(
    ("late", "value"), [("2803676068", 2803676068), ("1.5", 1.5), ("N/A", NAN), ("1,234.5", 1234.5)]
)
def test_no_type_is_fixed_from_the_first_rows(add, late, value):
    rows = "".join(f"{at:040},{at % 100}\n" for at in range(30_000))
    numbers = add(f'id,x\n{rows}late,"{late}"\n').numbers("x")
    np.testing.assert_array_equal(numbers, [*np.arange(30_000) % 100, value])


def test_codes_keep_their_spelling_when_words_first_appear_late(add, texts):
    codes = ["1.1", "2"] * 20_000 + ["1.10"] * 40_000 + ["other", "none of these"] * 20_000
    rows = "".join(f"{at:040},{code}\n" for at, code in enumerate(codes))
    assert texts(add(f"id,x\n{rows}")) == codes


@pytest.mark.parametrize("others", [["1"], MANY])
def test_missing_tokens_and_infinities(add, column, others):
    gaps = ["", " ", "NA", "NULL", "NaN", "n/a", "None", "?", "-", ".", "#DIV/0!", "\\N"]
    snapshot = add(column(*gaps, "inf", "-Infinity", *others))
    expected = [NAN] * len(gaps) + [np.inf, -np.inf, *map(float, others)]
    np.testing.assert_array_equal(snapshot.numbers("x"), expected)
    assert snapshot.info.columns[0].missing == len(gaps) / len(expected)


def test_further_missing_tokens_can_be_named(add, column, texts):
    missing = ["unknown", "-999"]
    numbers = add(column("5", "Unknown", "-999.0"), missing=missing).numbers("x")
    np.testing.assert_array_equal(numbers, [5, NAN, NAN])
    assert texts(add(column("a", "unknown"), missing=missing)) == ["a", None]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1,234.50", 1234.5),
        ("1.234,50", 1234.5),
        ("1\u202f234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("12,34,567", 1234567),
        ("(12.5)", -12.5),
        ("12.5-", -12.5),
        ("−12.5", -12.5),
        ("$-3.5", -3.5),
        ("3,5 €", 3.5),
        ("12.3%", 0.123),
        ("１２", 12),
        ("5e+05", 500000),
        ("007", 7),
    ],
)
def test_numbers_as_people_write_them(add, column, cell, value):
    assert add(column(cell)).numbers("x")[0] == value
    assert RowsTable({"x": [cell]}).numbers("x")[0] == value


@pytest.mark.parametrize(
    ("cell", "as_point", "as_comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)]
)
def test_a_mark_that_could_be_either_is_never_guessed(add, refusal, cell, as_point, as_comma):
    assert "--decimal" in refusal(f"id;x\n1;{cell}\n")
    for mark, value in ((".", as_point), (",", as_comma)):
        assert add(f"id;x\n1;{cell}\n", decimal=mark).numbers("x")[0] == value
        assert add(f"id;x;other\n1;{cell};0{mark}5\n").numbers("x")[0] == value


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "oops", "3"],
        ["1", "2", "oops", *MANY],
        ["1", "2", "oops", *MANY, *["oops"] * 300],
        ["2025-01-01", "2025-01-02", "oops", "2025-01-03"],
    ],
)
def test_a_stray_word_is_named(add, refusal, column, cells):
    assert "Column 'x', line 4: 'oops'" in refusal(column(*cells))
    assert add(column(*cells), types={"X": "category"}).features == {"x": "category"}
    assert not add(column(*cells), exclude=["x"]).features


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([f"{n}.5 kg" for n in MANY], "has the unit 'kg'"),
        ([f"RM{n}.50" for n in MANY], "has the unit 'RM'"),
        ([f"{n}.50 {'CD'[int(n) % 2]}R" for n in MANY], "has the unit"),
        ([f"{n}.50{' CR' * (int(n) % 2)}" for n in MANY], "has the unit 'CR'"),
        ([f"4. Okt 19{n:0>2}" for n in MANY], "is not a date"),
        ([f"Thu Oct 03 00:00:00 CET 19{n:0>2}" for n in MANY], "is not a date"),
        ([f"{n}{'.,'[int(n) % 2]}5" for n in MANY], "not written like"),
        (
            [f"13/01/19{n:0>2}" for n in MANY] + [f"01/13/19{n:0>2}" for n in MANY],
            "not written like",
        ),
        (["2025-02-27", "2025-02-28", "2025-02-30"], "'2025-02-30' is not a date"),
    ],
)
def test_values_in_a_muddle_do_not_become_categories(refusal, column, cells, cause):
    assert cause in refusal(column(*cells))


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "3", ">4", "1", "2", ">4"],
        ["None", "Basic", "Premium"],
        ["36 months", "60 months"],
        [*MANY, *(f"{n}B" for n in MANY)],
        [f"Name {n}" for n in range(1000)],
        [f"{letter}{n}.1" for letter in "EIJK" for n in MANY],
        [f"{n} High St 2020" for n in MANY],
        ["a", "a", "a", "a", "a", "A"],
    ],
)
def test_categories(add, column, texts, cells):
    snapshot = add(column(*cells))
    assert snapshot.features == {"x": "category"}
    assert texts(snapshot) == cells
    assert snapshot.categories("x").levels == sorted(set(cells))
    with pytest.raises(InputError, match="Column 'x'"):
        snapshot.numbers("x")


@pytest.mark.parametrize("shield", ['="{}"', "'{}", "`{}"])
def test_cells_shielded_from_a_spreadsheet(add, understood, shield):
    rows = [["007", "-1.5", "2025-03-04", "01A"], ["008", "2", "2025-03-05", "02B"]]

    def read(spell):
        lines = (",".join(map(spell, row)) for row in rows)
        return understood(add("\n".join(["id,x,day,code", *lines])))

    assert read(shield.format) == read(str)


def test_slips_of_a_common_word_join_it(add, column):
    cells = ["married"] * 9 + ["Married", "married.", "ｍａｒｒｉｅｄ", "single"]
    assert add(column(*cells)).categories("x").levels == ["married", "single"]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%d%b%Y"),
        *("%d-%b-%y", "%B %d, %Y", "%Y年%m月%d日", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.000"),
        *("%m/%d/%Y %I:%M %p", "%Y-%m-%d 02:00:00+02:00", "%a, %d %b %Y %H:%M:%S GMT"),
        *("%Y-%m-%d-00.00.00.000000", "%d-%b-%y 12.00.00.000000000 AM", "%b %d %Y 12:00:00:000AM"),
        *("%Y-%m-%d 01:00:00.000 +0100", "'%Y-%m-%d"),
    ],
)
def test_dates_in_any_one_spelling(add, column, spelling):
    days = [date(2025, 3, 4), date(1969, 12, 31), date(2024, 2, 29)]
    snapshot = add(column(*(day.strftime(spelling) for day in days), ""))
    assert snapshot.features == {"x": "date"}
    expected = [(day - date(1970, 1, 1)).days for day in days]
    np.testing.assert_array_equal(snapshot.numbers("x"), [*expected, NAN])


def test_day_and_month_are_never_guessed(add, refusal, column):
    unclear = column("03/04/2025", "03/04/2025")
    assert "'03/04/2025' could be day-first or month-first" in refusal(unclear)
    march, april = 20151, 20181
    assert add(unclear, date_order="month-first").numbers("x")[0] == march
    assert add(unclear, date_order="day-first").numbers("x")[0] == april
    assert add("id,x,other\n1,03/04/2025,31/01/2025\n").numbers("x")[0] == april


def test_types_can_be_overridden(add, refusal, column, texts):
    assert add(column("19700102"), types={"x": "date"}).numbers("x")[0] == 1
    assert texts(add(column("02134", "10001"), types={"x": "category"})) == ["02134", "10001"]
    assert "'a' is not a number" in refusal(column("a", "b"), types={"x": "number"})


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "007"],
        ["1.0", "2.50", "1e3"],
        ["123456789012345678", "123456789012345679"],
        ["2025-01-31", "2025-02-01T10:30:00", "2025-02-01 10:30:00.250", "9999-12-31 23:59:59"],
        ["31/01/2025"],
        ["1,5", "2,5"],
        ["", "NA"],
        ["None", "-", "3"],
        ["TRUE", "False"],
    ],
)
def test_levels_do_not_depend_on_the_other_rows(add, column, texts, cells):
    training = add(column(*cells, *["word", "other", "word"] * 3))
    assert training.features == {"x": "category"}
    expected = texts(training)[: len(cells)]
    assert texts(add(column(*cells)), " X") == expected
    assert [texts(RowsTable({"X": [cell]}))[0] for cell in cells] == expected


def test_rows_to_be_scored_leave_unclear_columns_to_the_model(add, column, texts):
    snapshot = add(column("1", "2", "3", ">4"), for_scoring=True)
    assert texts(snapshot) == ["1", "2", "3", ">4"]
    with pytest.raises(InputError, match="line 5: '>4' is not a number"):
        snapshot.numbers("x")


def test_an_online_row_equals_a_batch(add, column, texts):
    moment = datetime(2025, 3, 4, 5, 6, 7, 890).isoformat()
    for cells in (["1.5", None, 2.0, "NA", " 3 ", "1.234", "$5"], [moment, "2025-01-01", None]):
        batch = add(column(*("" if cell is None else cell for cell in cells)))
        online = RowsTable({"x": cells})
        assert (online.rows, online.features) == (batch.rows, batch.features)
        assert texts(online) == texts(batch)
        np.testing.assert_array_equal(online.numbers("x"), batch.numbers("x"))


@pytest.mark.parametrize("cell", ["oops", "1,234", "03/04/2025"])
def test_an_unclear_online_cell_is_refused(cell):
    with pytest.raises(InputError, match=cell):
        RowsTable({"x": [cell]}).numbers("x")


@pytest.mark.parametrize("seed", range(24))
def test_short_cuts_change_nothing(add, texts, understood, request, monkeypatch, seed):
    """Against every cell parsed one by one, with oddities placed after the first block."""
    rng = random.Random(seed)
    separator, mark = rng.choice([(",", "."), (";", ","), ("\t", "."), (";", ".")])
    swap = str.maketrans(".,", ".," if mark == "." else ",.")
    usual = [lambda: str(rng.randrange(9)), lambda: f"{rng.gauss(0, 900):.2f}", lambda: "a b"]
    odd = ["", "NA", "007", "1.5", "1,234", "1,234.5", "inf", "5 ", "1e3", "1234567890123456789"]
    odd += ["$5.25", "(1,200.5)", "-$7", "3.5 €"]
    rows = [[f"0{at}", *(make() for make in usual * 2)] for at in range(400)]
    for _ in range(9):
        rng.choice(rows[100:])[rng.randrange(1, 7)] = rng.choice(odd)
    rows[300][3] = "two\nlines"
    content = separator.join(["id", *"abcdef"]) + "\n"
    for row in rows:
        cells = [cell.translate(swap) for cell in row]
        content += separator.join(f'"{c}"' if {",", "\n"} & {*c} else c for c in cells) + "\n"
    with monkeypatch.context() as patch:
        patch.setattr(floats.FloatReader, "read", lambda self, texts: {})
        careful = add(content, decimal=mark)
    request.getfixturevalue("small_blocks")
    quick = add(content)
    assert understood(quick) == understood(careful)
    assert [texts(quick, name) for name in "ad"] == [texts(careful, name) for name in "ad"]
