import unicodedata

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from veilboost_common.datasets.ids import normalise_id, normalise_ids
from veilboost_common.errors import InputError


def ids_file(*ids):
    return "id,x\n" + "".join(f"{key},1\n" for key in ids)


def test_an_absent_id_lists_the_columns_and_the_first_is_not_assumed(refusal):
    assert "'uid', 'age'" in refusal("Report\nuid,age\n1,2\n")


def test_names_on_the_command_line_forgive_case_and_spaces(add):
    snapshot = add("Customer ID ,Y,Net Income\n1,0,5\n", id=[" customer id"], label="y")
    assert (snapshot.info.id, snapshot.info.label.name) == (["Customer ID"], "Y")
    assert snapshot.resolve("net_income") == "Net Income"


def test_a_name_that_fits_two_columns_must_be_exact(add):
    snapshot = add("id,Age,AGE\n1,2,3\n")
    assert snapshot.numbers("AGE")[0] == 3
    with pytest.raises(InputError, match="'Age', 'AGE'"):
        snapshot.resolve("age")


def test_a_key_of_two_columns_is_joined_unambiguously(add):
    snapshot = add("a,b\n1,23\n12,3\nNA,3\n", id=["a", "b"])
    assert snapshot.ids().n_unique() == 3
    assert snapshot.ids()[0] == normalise_id(["1", "23"])
    assert snapshot.given_ids().rows() == [("1", "23"), ("12", "3"), ("NA", "3")]


@pytest.mark.parametrize("twin", ["7", "7 ", "7.0"])
def test_repeats_are_refused_with_their_lines(refusal, twin):
    assert "line 3 and line 7" in refusal(f'Title\nid,x\n7,1\n\n8,"a\nb"\n{twin},1\n')


@pytest.mark.parametrize("empty", ["", " ", '""', "NULL", "nan", "#N/A"])
def test_an_empty_id_in_a_real_row_is_refused(refusal, empty):
    assert "line 3: The id is" in refusal(ids_file("a", empty, "b"))


def test_ids_are_text(add):
    ids = ["007", "7", "123456789012345678", "123456789012345679", "12e45", "+4479460000", "A", "a"]
    assert add(ids_file(*ids)).ids().to_list() == ids


@pytest.mark.parametrize(
    ("spelling", "plain"),
    [
        ('"a0"', "a0"),
        ("a0 ", "a0"),
        ("a0\xa0", "a0"),
        (unicodedata.normalize("NFD", "José"), "José"),
        ("123.0", "123"),
        ("123.00", "123"),
        ('"12,345"', "12345"),
        ("1e+05", "100000"),
        ('="007"', "007"),
    ],
)
def test_spellings_of_one_id(add, spelling, plain):
    assert add(ids_file(spelling)).ids().to_list() == [plain]
    assert normalise_id([spelling]) == plain


def test_ids_are_kept_as_given_too(add):
    assert add(ids_file("12.0", "b ")).given_ids()["id"].to_list() == ["12.0", "b "]


@pytest.mark.parametrize("rounded", ["1.1E+17", "1.23457E+11", "1e+17", "110000000000000000.0"])
def test_an_id_that_lost_digits_is_refused(refusal, rounded):
    message = refusal(ids_file("1", rounded))
    assert "line 3" in message and "lost digits" in message


@pytest.mark.parametrize("dtype", [pl.Int32, pl.UInt64, pl.Float64, pl.Float32, pl.Decimal(10, 0)])
def test_a_typed_id_equals_its_text(add, tmp_path, dtype):
    pl.DataFrame({"id": [7, 100_000, 1234567]}).cast(dtype).write_parquet(tmp_path / "p")
    assert add(source=tmp_path / "p").ids().to_list() == ["7", "100000", "1234567"]


@pytest.mark.parametrize(("dtype", "key"), [(pl.Float32, 2**24 + 1), (pl.Float64, 2**53 + 1)])
def test_a_float_id_past_its_precision_is_refused(refusal, tmp_path, dtype, key):
    pl.DataFrame({"id": [key]}).cast(dtype).write_parquet(tmp_path / "p")
    assert "lost digits" in refusal(source=tmp_path / "p")


def test_chinese_ids_match_across_encodings(add):
    names = ["张伟", "王芳", "欧阳锋", "陶喆"]
    for encoding in ("gbk", "utf-8", "utf-16"):
        assert add(ids_file(*names).encode(encoding)).ids().to_list() == names


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*'019.,-+eE ="a张', "null", "000", "nan", "e\u0301"]), max_size=7))
def test_a_file_and_an_online_request_agree(parts):
    def outcome(normalise):
        try:
            return normalise("".join(parts))
        except InputError:
            return None

    in_a_file = outcome(lambda key: normalise_ids(pl.DataFrame({"id": [key]}), str)[0])
    assert in_a_file == outcome(lambda key: normalise_id([key]))
