"""Reasons sum to the margin, agree with XGBoost's, and cost a partner nothing more."""

import math
from functools import partial

import numpy as np
import pytest
import xgboost

from federation import blank_model, score_federated, train_federated, train_twin
from loopback import run_star
from tables import mixed_columns, table_of
from veilboost_initiator import reasons as reasons_module
from veilboost_initiator.objectives import objective_for
from veilboost_initiator.reasons import Explainer
from veilboost_initiator.scoring import ScoringSession
from veilboost_participant import scoring as participant_scoring

ROWS = 700


def explained_alone(model, table, count, order="strongest"):
    return Explainer(ScoringSession(model, [])).explain(table, count, order)


def trained_alone(classes=2, **options):
    rng = np.random.default_rng(1)
    columns = mixed_columns(rng, ROWS)
    signal = (
        columns["x0"] * (1 + (columns["x_text"] == "a")) + columns["x1"] + rng.normal(size=ROWS)
    )
    labels = np.digitize(signal, np.linspace(-1, 1, classes - 1)) if classes else 1e6 * signal
    objective = "softmax" if classes > 2 else None
    columns["x0"][::9] = np.nan  # which C4.5 shares among branches
    model = blank_model(labels, 0, objective=objective, **options)
    fit, _ = train_twin(model, [table_of(columns)], labels.astype(float))
    return model, columns, fit


def test_contributions_equal_those_of_xgboost():
    rng = np.random.default_rng(0)
    values = rng.integers(0, 4, (3000, 3)).astype(float)
    signal = values @ [1.0, -0.6, 0.3] + (values[:, 0] > 1) * values[:, 2]
    labels = signal + rng.normal(0, 0.1, len(values))
    table = table_of(dict(zip("abc", values.T, strict=True)))
    model = blank_model(labels, 0, trees=3, depth=2, learning_rate=0.5)
    train_twin(model, [table], labels)
    settings = {"max_depth": 2, "eta": 0.5, "tree_method": "exact", "base_score": labels.mean()}
    matrix = xgboost.DMatrix(values, labels)
    theirs = xgboost.train(settings | {"nthread": 1}, matrix, 3).predict(
        matrix, pred_contribs=True, approx_contribs=True
    )

    reasons = explained_alone(model, table, 3)
    for column, name in enumerate("abc"):
        named = np.array([*reasons.labels, ""])[reasons.features] == name
        assert (reasons.contributions * named).sum(0) == pytest.approx(theirs[:, column], abs=1e-4)
    assert reasons.rest == pytest.approx(theirs[:, 3], abs=1e-4)


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (2, {"trees": 8}),
        (0, {"trees": 8}),
        (3, {"trees": 4}),
        (2, {"trees": 4, "learner": "forest"}),
        (2, {"learner": "cart"}),
        (2, {"trees": 2, "gamma": 1e9}),
        (3, {"learner": "cart", "split_search": "open"}),
        (3, {"learner": "id3", "split_search": "open", "bins": 4}),
        (2, {"learner": "c45", "split_search": "open", "confidence": 1}),
    ],
)
def test_reasons_and_the_rest_sum_exactly_to_the_margin(classes, options, monkeypatch):
    monkeypatch.setattr(reasons_module, "_BLOCK_CELLS", 2000)
    model, columns, fit = trained_alone(classes, **options)
    reasons = explained_alone(model, table_of(columns), 3)
    assert np.array_equal(reasons.margins, fit.margins)
    assert reasons.margin == pytest.approx(fit.margins.max(0), abs=1e-14 * abs(fit.margins).max())
    for row in reasons.columns().iter_rows(named=True):
        terms = [row[f"contribution_{rank}"] or 0 for rank in (1, 2, 3)]
        assert sorted(terms, key=abs, reverse=True) == terms
        terms.append(row["rest"])
        assert sum(terms) == sum(reversed(terms)) == math.fsum(terms) == row["margin"]

    # With every feature listed, the rest is the same for all rows of a class.
    everything = explained_alone(model, table_of(columns), 20)
    for output in np.unique(fit.margins.argmax(0)):
        rest = everything.rest[fit.margins.argmax(0) == output]
        assert np.ptp(rest) < 1e-12 * abs(fit.margins).max()


def test_one_row_alone_has_the_reasons_that_it_has_in_a_batch():
    model, columns, _ = trained_alone(trees=5)
    batch = explained_alone(model, table_of(columns), 4).columns()
    for row in (0, 64, ROWS - 1):
        one = table_of({name: values[row : row + 1] for name, values in columns.items()})
        assert explained_alone(model, one, 4).columns().equals(batch[row])


@pytest.mark.parametrize(("order", "sign"), [("raising", 1), ("lowering", -1)])
def test_reasons_can_be_limited_to_one_direction(order, sign):
    model, columns, _ = trained_alone(trees=5)
    everything = sign * explained_alone(model, table_of(columns), 20).contributions
    reasons = explained_alone(model, table_of(columns), 2, order)
    largest = np.sort(everything.clip(0), 0)[::-1][:2]
    assert sign * reasons.contributions == pytest.approx(largest, abs=1e-12)
    assert np.array_equal(reasons.features < 0, reasons.contributions == 0)


def test_explaining_costs_a_partner_only_scoring_and_names_it_as_it_allows():
    rng = np.random.default_rng(2)
    own, secret = rng.normal(size=(2, ROWS))
    labels = (own + 2 * secret + rng.logistic(size=ROWS) > 0).astype(float)
    tables = [table_of({"own": own}), table_of({"secret": secret})]
    model = blank_model(labels, 1, trees=3, depth=2, bins=8)
    _, (share,) = train_federated(model, tables, labels)

    def participant(channel):
        participant_scoring.ScoringSession(channel, share).serve(tables[1])

    def initiator(work, channels):
        return work(ScoringSession(model, channels)), channels[0].traffic

    explain = partial(initiator, lambda session: Explainer(session).explain(tables[0], 2))
    (reasons, traffic), _ = run_star(explain, [participant])
    (_, plain_traffic), _ = run_star(
        partial(initiator, lambda s: s.scores(tables[0])), [participant]
    )
    assert traffic == plain_traffic
    assert set(reasons.labels) == {"own", "p0"}
    scores = objective_for(model.task, model.options).scores(reasons.margins)
    assert np.array_equal(scores, score_federated(model, [share], tables))
