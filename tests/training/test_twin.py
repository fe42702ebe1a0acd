"""The federated model equals its plaintext twin, bit for bit."""

import numpy as np
import pytest

from federation import blank_model, score_federated, score_twin, train_federated, train_twin
from tables import labels_for, mixed_parties, table_of
from veilboost_common.errors import InputError, ProtocolError
from veilboost_initiator.objectives import objective_for
from veilboost_initiator.training import plan_for
from veilboost_participant.share import Share

CASES = {
    "sealed": {},
    "open": {"split_search": "open"},
    "shortlisted": {"widths": (2, 30)},
    "shortlisted, sampled and monotone": {
        "widths": (2, 30),
        "monotone": {"x0": 1, "x1": -1},
        "colsample_bytree": 0.7,
        "subsample": 0.6,
    },
    "open, sampled and monotone": {
        "split_search": "open",
        "monotone": {"x1": 1},
        "colsample_bylevel": 0.4,
    },
    "three partners and no features": {"widths": (None, 2, 3, 2), "binning": "uniform"},
    "deep": {"depth": 9, "trees": 1, "bins": 4, "objective": "squared", "reg_lambda": 0},
    "softmax": {"objective": "softmax", "trees": 2, "bins": 8},
    "poisson": {
        "objective": "poisson",
        "gamma": 3,
        "min_child_weight": 20,
        "bins": 255,
        "depth": 2,
    },
    "forest": {"learner": "forest", "min_child_weight": 5, "bins": 2},
    "pruned cart": {"learner": "cart", "trees": 100, "depth": 5, "ccp_alpha": 0.004},
}


@pytest.mark.parametrize("case", CASES)
def test_federated_equals_twin(case):
    settings = {"trees": 3, "depth": 3} | CASES[case]
    widths, monotone = settings.pop("widths", (2, 3)), settings.pop("monotone", None)
    (tables, signal), (fresh, _) = mixed_parties(0, 1500, widths), mixed_parties(1, 333, widths)
    labels = labels_for(settings.get("objective"), signal)
    model, twin = (blank_model(labels, len(widths) - 1, **settings) for _ in range(2))
    fit, shares = train_federated(model, tables, labels, monotone=monotone)
    twin_fit, rules = train_twin(twin, tables, labels, monotone)

    assert {node.owner for tree in model.trees for node in tree.nodes} >= {1, len(widths) - 1}
    assert np.array_equal(fit.margins, twin_fit.margins)
    assert np.array_equal(score_federated(model, shares, fresh), score_twin(twin, rules, fresh))
    # Raw values take the sides that their bins took.
    trained = objective_for(model.task, model.options).scores(fit.margins)
    assert np.array_equal(score_twin(twin, rules, tables), trained)


def test_the_order_of_columns_does_not_change_the_model():
    tables, signal = mixed_parties(0, 600, (5, 30))
    backwards = [table_of(dict(reversed(table.source.columns.items()))) for table in tables]
    first, second = (
        train_twin(blank_model(signal, 1, trees=5, colsample_bytree=0.8), given, signal)[0]
        for given in (tables, backwards)
    )
    assert np.array_equal(first.margins, second.margins)


def test_a_partner_with_nothing_to_offer_leaves_the_initiators_own_model():
    (own, _), signal = mixed_parties(0, 600)
    useless = table_of({"flat": np.ones(600), "gaps": np.full(600, np.nan)})
    joint, alone = (blank_model(signal, n, trees=2) for n in (1, 0))
    fit, _ = train_federated(joint, [own, useless], signal)
    assert np.array_equal(fit.margins, train_twin(alone, [own], signal)[0].margins)


def test_resuming_after_any_round_gives_the_unbroken_model():
    (tables, signal), held = mixed_parties(0, 700), mixed_parties(1, 200)
    settings = {"trees": 30, "depth": 2, "bins": 8, "learning_rate": 1, "early_stopping_rounds": 1}
    unbroken = blank_model(signal, 1, subsample=0.3, **settings)
    model, shares = unbroken.model_copy(deep=True), [Share(run="run")]
    expected, _ = train_twin(unbroken, tables, signal, validation=held)
    assert unbroken.stopped == "early stopping"

    def interrupt(_):
        raise InterruptedError

    while not model.stopped:
        with pytest.raises(InterruptedError):
            train_federated(model, tables, signal, shares, validation=held, on_round=interrupt)
        model = type(model).model_validate_json(model.model_dump_json())
    fit, _ = train_federated(model, tables, signal, shares, validation=held)
    assert len(shares[0].trees) == len(unbroken.trees)
    assert np.array_equal(fit.margins, expected.margins)
    assert np.array_equal(fit.validation_margins, score_federated(model, shares, held[0]))


def test_continuing_a_model_equals_training_longer():
    tables, signal = mixed_parties(0, 700)
    first, whole = (blank_model(signal, 1, trees=n, depth=2, bins=8) for n in (2, 3))
    _, shares = train_federated(first, tables, signal)
    longer = blank_model(signal, 1, first, trees=1, depth=2, bins=8)
    fit, _ = train_federated(longer, tables, signal, shares)
    assert np.array_equal(fit.margins, train_twin(whole, tables, signal)[0].margins)


@pytest.mark.parametrize("wide", [0, 1])
def test_a_level_too_large_to_hold_is_refused(wide):
    rng = np.random.default_rng(0)
    tables = [
        table_of({f"{n}x{i}": rng.random(300) for i in range(1 + 140 * (n == wide))})
        for n in (0, 1)
    ]
    labels = rng.random(300)
    with pytest.raises(InputError, match="allow --depth 11 at most"):
        train_federated(blank_model(labels, 1, depth=12, bins=255), tables, labels)


def test_the_seed_is_sent_only_when_features_are_sampled():
    labels = np.arange(50.0)
    plans = [plan_for(blank_model(labels, 1, seed=seed, subsample=0.5)) for seed in (1, 2)]
    assert plans[0] == plans[1]
    assert plan_for(blank_model(labels, 1, seed=7, colsample_bytree=0.5)).sampling.seed == 7


def test_shares_of_different_runs_are_refused():
    tables, signal = mixed_parties(0, 300)
    model = blank_model(signal, 1, trees=1, depth=1)
    _, (share,) = train_federated(model, tables, signal)
    with pytest.raises(ProtocolError, match="different training runs"):
        score_federated(model, [share.model_copy(update={"run": "other"})], tables)
