"""The page of every kind of model, with hostile names, as text and in Chromium."""

import re
from functools import cache

import numpy as np
import pytest

from federation import blank_model, train_twin
from pages import chromium, laid_out, needs_chromium, text_of
from tables import table_of
from veilboost_common.data.rules import Rule
from veilboost_common.protocols.scoring import LocalSides, OwnSplits
from veilboost_initiator.forest import Forest
from veilboost_initiator.model import Node
from veilboost_initiator.report.evidence import Origin, Sample
from veilboost_initiator.report.page import Dossier, model_page
from veilboost_initiator.report.rules import describe_children

ROWS = 1500
COLUMN, CATEGORY = "<script>alert(1)</script>", '"><img src=x onerror=alert(1)>'
CLASSES = ["=1+1", "</svg><iframe>", "{{ 7*7 }}"]
LONG = "a_very_long_name_" * 8
OPEN = {"split_search": "open"}
KINDS = {
    "binary": (2, {"trees": 6}),
    "softmax": (3, {"trees": 3, "objective": "softmax"}),
    "regression": (0, {"trees": 6, "learning_rate": 0.5}),
    "forest": (2, {"trees": 3, "learner": "forest", "depth": 6}),
    "cart": (3, {"learner": "cart", "objective": "softmax", **OPEN}),
    "c45": (2, {"learner": "c45", **OPEN}),
    "id3": (3, {"learner": "id3", "objective": "softmax", "bins": 4, **OPEN}),
    "no splits": (2, {"trees": 1, "gamma": 1e9}),
}


def make_page(classes, options, *, fraction=0.3, worth=2.0):
    rng = np.random.default_rng(0)
    own, theirs, other = rng.normal(size=(3, ROWS))
    text = rng.choice([CATEGORY, "b", "c"], ROWS)
    signal = own + worth * theirs + other + 3 * (text == CATEGORY) + rng.logistic(size=ROWS)
    labels = np.digitize(signal, [1, 3][: classes - 1]) * 1.0 if classes else 1e4 * (20 + signal)
    tables = [table_of({COLUMN: own, "text": text, LONG: other}), table_of({"usage": theirs})]
    joint, alone = (blank_model(labels, n, validation_fraction=fraction, **options) for n in (1, 0))
    fit, baseline = train_twin(joint, tables, labels)[0], train_twin(alone, tables[:1], labels)[0]
    joint.task.classes = CLASSES[:classes] or None
    origin = Origin(use="training", dataset="loans", snapshot="", label=COLUMN)
    sample = Sample(
        origin, np.arange(ROWS), labels, np.ones(ROWS), fit.held_out, fit.margins, baseline.margins
    )
    sample = sample.where(fit.held_out) if fraction else sample
    return model_page(Dossier("risk", "bank", joint, "2026-01-01T00:00Z", {}, sample, alone))


@cache
def page_of(kind):
    return make_page(*KINDS[kind])


@pytest.mark.parametrize("kind", KINDS)
def test_a_page_shows_its_figures_and_keeps_names_as_text(kind):
    page = page_of(kind)
    text = text_of(page.html)
    assert COLUMN in text
    assert not re.search(r"<(script|img|iframe|link)|url\(|href=|\b(nan|inf|None)\b", page.html)
    assert page.figures["rows"] == 450
    for metric in page.figures["metrics"].values():
        for estimate in metric.values():
            assert estimate["low"] <= estimate["value"] <= estimate["high"]
    if kind == "regression":
        assert f"to {page.figures['metrics']['rmse']['model']['value']:,.0f}" in text
    else:
        assert "{value:.3f}".format(**page.figures["metrics"]["auc"]["baseline"]) in text
    if KINDS[kind][0] == 3:
        assert all(name in text for name in CLASSES)


def test_the_verdict_follows_the_interval():
    auc = page_of("binary").figures["metrics"]["auc"]
    values = auc["baseline"]["value"], auc["model"]["value"]
    text = text_of(page_of("binary").html)
    assert "Data from p0 improves AUC from {:.3f} to {:.3f}".format(*values) in text
    assert f"= {CATEGORY}" in text
    assert "improves RMSE" in text_of(page_of("regression").html)
    assert "makes no clear difference" in text_of(make_page(*KINDS["binary"], worth=0).html)


def test_training_rows_are_never_passed_off_as_held_out():
    page = make_page(*KINDS["binary"], fraction=0)
    assert "There are no held-out rows" in text_of(page.html)
    assert "Performance on training rows" in text_of(page.html)
    assert not page.figures["held_out"]
    assert list(page.figures["metrics"]["auc"]) == ["model"]


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize(
    ("rule", "sides"),
    [
        ({"kind": "number", "below": 2.5, "missing_left": False}, ["< 2.5", "≥ 2.5 †"]),
        ({"kind": "number", "missing_left": False}, ["present", "missing"]),
        ({"kind": "date", "below": 365, "missing_left": True}, ["< 1971-01-01 †", "≥ 1971-01-01"]),
        ({"kind": "category", "categories": ["a"], "missing_left": False}, ["= a", "≠ a †"]),
        (
            {"kind": "category", "categories": ["a"], "others_left": True, "missing_left": False},
            ["≠ a", "= a †"],
        ),
        ({"kind": "category", "missing_left": True}, ["missing", "present"]),
    ],
)
def test_sides_in_words(rule, sides, swapped):
    rule = Rule(feature="x", swapped=swapped, **rule)
    node = Node(number=1, value=0, rows=1, cover=1, owner=0, rule=rule)
    assert describe_children(node) == dict(zip((3, 2) if swapped else (2, 3), sides, strict=True))


def test_branches_in_words_hold_the_rows_that_go_there():
    values = np.arange(400.0) % 4
    table, labels = table_of({"x": values}), 1.0 * (values % 2)
    model = blank_model(labels, 0, learner="id3", **OPEN)
    train_twin(model, [table], labels)
    (tree,) = model.trees
    owners = [LocalSides(OwnSplits([tree.own_rules()]), table)]
    ((_, reach),) = Forest([tree], model.depth).walk(owners, 4)
    words = ["< 0.5", "0.5 to < 1.5", "1.5 to < 2.5", "≥ 2.5"]
    children = [tree.nodes[row].number for row in reach[1:, 0].argsort() + 1]
    assert [*describe_children(tree.nodes[0]).items()] == [*zip(children, words, strict=True)]


@needs_chromium
def test_chromium_fits_each_page_to_a_desktop_and_a_phone(tmp_path):
    shown = [(page_of(kind).html, width) for kind in KINDS for width in (1060, 360)]
    for found, (_, width) in zip(laid_out(tmp_path, shown), shown, strict=True):
        assert found["overflow"] == 0
        assert len(found["charts"]) >= 3
        assert all(290 < chart < width for chart in found["charts"])
        assert not {"script", "img", "iframe"} & set(found["tags"])
        assert COLUMN in found["text"]


@needs_chromium
def test_chromium_prints_a_few_pages(tmp_path):
    pdf = tmp_path / "report.pdf"
    chromium(tmp_path, page_of("binary").html, f"--print-to-pdf={pdf}", "--no-pdf-header-footer")
    assert 3 <= len(re.findall(rb"/Type /Page\b", pdf.read_bytes())) <= 6
