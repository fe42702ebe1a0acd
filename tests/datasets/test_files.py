"""A text file, however it is saved, gives the clean file's table or a message naming the cause."""

import bz2
import csv
import gzip
import io
import lzma
import random
import zipfile

import pytest

CITIES = ["Köln", "São Paulo", "1 High St, Leeds", 'the "Ritz"', "Zürich; Bern"]
ROWS = [["id", "amount", "city", "y"]] + [
    [f"{at:04}", f"{at * 37.25 - 900:.2f}" if at % 9 else "", CITIES[at % 5], "ny"[at % 3 == 0]]
    for at in range(150)
]


def saved(rows=ROWS, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return file.getvalue()


def zipped(text):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("export.csv", text)
    return file.getvalue()


CLEAN = saved()
VARIANTS = {
    "BOM": "\ufeff" + CLEAN,
    "CRLF": saved(lineterminator="\r\n"),
    "CR": saved(lineterminator="\r"),
    "CRCRLF": saved(lineterminator="\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n\n" + CLEAN.replace("\n0070", "\n\n  \n,,,\n0070") + "\n\n",
    "title": "Loans, by id\nExported:,2025-01-01\n\n" + CLEAN,
    "sep line": "sep=;\n" + saved(delimiter=";"),
    "total": CLEAN + "Total,12345.5,,\n",
    "row count": CLEAN + "(150 rows)\n",
    "note": CLEAN + ",,,\nSource: core banking,,,\n",
    "ruler": saved([ROWS[0], ["--", "------", "----", "-"], *ROWS[1:]]),
    "joined files": saved(ROWS[:80]) + saved(ROWS[:1] + ROWS[80:]),
    "tabs": saved(delimiter="\t"),
    "pipes": saved(delimiter="|"),
    "decimal commas": saved([[c.replace(".", ",") for c in r] for r in ROWS], delimiter=";"),
    "quoted decimal commas": saved([[c.replace(".", ",") for c in r] for r in ROWS]),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "spaces after commas": saved(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "padded": saved([[f" {cell} " for cell in row] for row in ROWS]),
    "trailing separator": saved([[*row, ""] for row in ROWS]),
    "trailing separator below the header": saved(ROWS[:1] + [[*row, ""] for row in ROWS[1:]]),
    "row numbers": saved([[at or "", *row] for at, row in enumerate(ROWS)]),
    "named row numbers": saved([[at or "index", *row] for at, row in enumerate(ROWS)]),
    "reordered": saved([row[::-1] for row in ROWS]),
    **{name: CLEAN.encode(name) for name in ("cp1252", "utf-16", "utf-16-le", "utf-16-be")},
    **{module.__name__: module.compress(CLEAN.encode()) for module in (gzip, bz2, lzma)},
    "zip": zipped(CLEAN),
}


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("name", VARIANTS)
def test_variant_equals_the_clean_file(add, understood, request, name, large):
    clean = understood(add(CLEAN, label="y"))
    assert clean[1]["city"] == ("category", [row[2] for row in ROWS[1:]])
    assert clean[1]["amount"] == ("number", [float(r[1]) if r[1] else None for r in ROWS[1:]])
    if large:
        request.getfixturevalue("small_blocks")
    assert understood(add(VARIANTS[name], label="y")) == clean


def test_rows_read_and_skipped_add_up(add):
    info = add("Title\nid,x\n1,2\n\n,\n2,3\nTotal,5\n").info
    assert (info.rows_read, info.rows_skipped, info.rows) == (5, 3, 2)


def test_a_row_that_only_resembles_a_footer_is_data(add):
    assert add("id,x\nTotal,1\nShell,2\n").ids().to_list() == ["Total", "Shell"]


def test_a_column_named_index_is_kept_unless_it_is_first_and_untyped(add):
    assert "index" in add("id,index\n1,2\n").features
    assert "index" in add("index,id\n2,1\n", types={"index": "number"}).features


def test_an_unnamed_column_with_values_is_kept(add):
    assert add("id,,x,\n1,2,3,\n").features == {"column 2": "number", "x": "number"}


@pytest.mark.parametrize("word", ["−1 kg", "e\u0301te\u0301", "Туту", "✅"])
def test_utf8_is_never_taken_for_a_code_page(add, column, word):
    assert add(column(*[word] * 50)).info.read_as["encoding"] == "utf-8"


@pytest.mark.parametrize(("encoding", "word"), [("cp1252", "Zürich"), ("gbk", "上海")])
def test_the_first_accent_may_come_late(add, column, texts, small_blocks, encoding, word):
    assert texts(add(column(*["Leeds"] * 500, word).encode(encoding)))[-1] == word


@pytest.mark.parametrize("rows", [1, 60])
@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        *(("cp1252", word) for word in ("Köln", "João", "Niño", "São Paulo", "Île-de-France")),
        *(("gbk", word) for word in ("否", "未婚", "黄鑫", "VIP客户")),
    ],
)
def test_one_word_shows_the_encoding(add, column, texts, encoding, word, rows):
    assert texts(add(column(*[word] * rows).encode(encoding))) == [word] * rows


@pytest.mark.parametrize(
    ("encoding", "word"), [("cp1251", "Москва"), ("big5", "台北"), ("cp932", "さいたま")]
)
def test_another_encoding_is_not_misread(refusal, column, encoding, word):
    assert "--encoding" in refusal(column(word).encode(encoding))


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
@pytest.mark.parametrize("shift", range(3))
def test_a_block_may_end_inside_a_character(add, column, texts, small_blocks, encoding, shift):
    words = ["x" * (shift + 1), *["上海市浦东新区" * 20] * 30]
    assert texts(add(column(*words).encode(encoding))) == words


def test_encoding_and_separator_can_be_given(add, texts):
    snapshot = add("id~x\n1~Москва\n".encode("cp1251"), encoding="cp1251", separator="~")
    assert texts(snapshot) == ["Москва"]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "empty"),
        ("id~x\n1~2\n", {}, "--separator"),
        ("id,x\n", {}, "header but no rows"),
        ("id,x,x\n1,2,3\n", {}, "More than one column is named 'x'"),
        ("id,x,x \n1,2,3\n", {}, "More than one column is named 'x'"),
        ("id,a,b\n1,2,3\n2,3\n", {}, "Line 3 has 2 cells"),
        ("id,a\n1,2\n2,1,000\n3,4\n", {}, "Line 3 has 3 cells"),
        ("id,a,b\n1,2,3\npage 2\n2,3,4\n", {}, "Line 3 has 1 cells"),
        ('id,a\n1,x\n2,"y\n3,z\n', {}, "Line 3 opens a quotation mark"),
        ('id,a\n1,"x\n2,y\n3,"z\n', {}, "Line 2 opens a quotation mark"),
        ("id,a\n1,é\n".encode("cp1252"), {"encoding": "utf-8"}, "--encoding"),
        ("id,a\n1,2\n", {"encoding": "klingon"}, "no encoding 'klingon'"),
        (gzip.compress(CLEAN.encode())[:-30], {}, "Cannot read"),
        (b"PAR1" + bytes(40), {}, "Parquet file cannot be read"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), {}, "workbook cannot be read"),
        (random.Random(0).randbytes(5000), {}, "encoding"),
        ("id,a\n1,2\n", {"sheet": "one"}, "--sheet is for a workbook"),
        ("id,a\n1,2\n", {"exclude": ["b"]}, "no column 'b'"),
        ("id,a\n1,2\n", {"label": "ID"}, "given twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(refusal, content, options, cause):
    assert cause in refusal(content, **options)


def test_a_missing_file_is_named(refusal, tmp_path):
    assert "gone.csv: No such file" in refusal(source=tmp_path / "gone.csv")


@pytest.mark.parametrize(
    ("folder", "label", "features", "categories", "positive"),
    [
        ("credit", "default", (11, 12), 0, "1"),
        ("marketing", "y", (8, 7), 9, "yes"),
        ("bankruptcy", "class", (20, 44), 0, "1"),
        ("breast", "y", (10, 20), 0, "1"),
        ("madelon", "y", (0, 500), 0, "1"),
    ],
)
def test_public_data_needs_only_id_and_label(
    add, shared_data, folder, label, features, categories, positive
):
    mine = add(source=shared_data / folder / "initiator.csv", label=label)
    theirs = add(source=next((shared_data / folder).glob("participant.csv*")))
    assert (len(mine.features), len(theirs.features)) == features
    assert [*mine.features.values(), *theirs.features.values()].count("category") == categories
    assert mine.info.label.positive == positive


def test_the_first_accent_may_straddle_two_blocks(add, texts, small_blocks):
    cell = "a" * (1023 - len("id,x\n1,")) + "€"
    assert texts(add(f"id,x\n1,{cell}\n")) == [cell]
