"""Each option acts or is refused, and awkward labels and weights give the plain model."""

from functools import cache
from typing import get_args

import numpy as np
import polars as pl
import pytest

from federation import blank_model, train_federated, train_twin
from problems import generated, suited_to
from tables import labels_for, mixed_parties, table_of
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.datasets.snapshot import create_snapshot
from veilboost_common.errors import InputError
from veilboost_common.training_options import Learner, TrainOptions
from veilboost_initiator.labels import choose_task
from veilboost_initiator.objectives import objective_for

LEARNERS = get_args(Learner)
# A value that must change the model, and any other settings that it needs.
CHANGES = {
    "objective": ("squared", {}),
    "trees": (2, {}),
    "depth": (1, {}),
    "bins": (3, {}),
    "learning_rate": (0.5, {}),
    "seed": (1, {"validation_fraction": 0.2}),
    "binning": ("uniform", {}),
    "reg_lambda": (30, {}),
    "gamma": (15, {}),
    "min_child_weight": (70, {}),
    "subsample": (0.5, {}),
    "colsample_bytree": (0.3, {}),
    "colsample_bylevel": (0.7, {}),
    "monotone_constraints": ({"a0": -1}, {}),
    "tolerance": (1, {}),
    "weight": ("weight", {}),
    "scale_pos_weight": (3, {}),
    "base_margin": ("weight", {}),
    "huber_slope": (0.1, {"objective": "huber"}),
    "tweedie_variance_power": (1.1, {"objective": "tweedie"}),
    "max_delta_step": (0.1, {}),
    "validation_fraction": (0.3, {}),
    "early_stopping_rounds": (1, {"validation_fraction": 0.3, "trees": 9, "learning_rate": 1}),
    "ccp_alpha": (0.02, {}),
    "confidence": (1, {}),
    "max_nodes": (7, {}),
}
# The first three choose the engine, and nodes look up the last. Other tests cover each.
ELSEWHERE = {"learner", "split_search", "cipher", "continue_from"}


@cache
def problem():
    def draw(rng, rows):
        own, other, labels = suited_to("logistic")(rng, rows)
        return own | {"weight": rng.random(rows)}, other, labels

    return generated(draw, 600, 100)


def test_every_option_is_tried():
    assert set(CHANGES) | ELSEWHERE == set(TrainOptions.model_fields)


@pytest.mark.parametrize("learner", LEARNERS)
def test_an_option_acts_or_is_refused(learner):
    usual = {"learner": learner, "split_search": "open", "bins": 5}
    usual |= {"trees": 3} if learner in ("boost", "forest") else {}
    for name, (value, needs) in CHANGES.items():
        try:
            TrainOptions(**usual | needs | {name: value})
        except ValueError as refusal:
            assert f"--learner {learner}" in str(refusal) or "needs --learner boost" in str(refusal)
            continue
        fits = [problem().fit(**usual | needs | more) for more in ({}, {name: value})]
        (model, scores), (changed, other_scores) = fits
        assert not np.array_equal(scores, other_scores) or model.task != changed.task, name


def test_training_stops_at_the_first_round_that_changes_the_loss_by_less_than_the_tolerance():
    model, _ = problem().fit(tolerance=0.01, depth=2)
    changes = -np.diff([finished.train["log_loss"] for finished in model.rounds])
    assert model.stopped == "tolerance"
    assert changes[:-1].min() >= 0.01 > changes[-1]


@pytest.mark.parametrize(
    "settings",
    [
        {"trees": 1},
        {"trees": 1, "split_search": "open"},
        {"learner": "c45", "split_search": "open", "objective": "softmax", "min_child_weight": 9},
    ],
    ids=str,
)
def test_paillier_gives_exactly_the_lattice_model(settings):
    tables, signal = mixed_parties(0, 70, (None, 2))
    labels, margins = labels_for(settings.get("objective"), signal), []
    tables[1] = tables[1].without(["x_many"])
    for cipher in ("lattice", "paillier"):
        model = blank_model(labels, 1, depth=2, bins=3, cipher=cipher, **settings)
        margins.append(train_federated(model, tables, labels)[0].margins)
    assert len(np.unique(margins[0][0])) > 2
    assert np.array_equal(*margins)


@pytest.mark.parametrize("search", ["sealed", "open"])
@pytest.mark.parametrize("learner", ["boost", "forest", "cart"])
@pytest.mark.parametrize(("scale", "shift"), [(1e12, 0), (1e3, 1e12), (1e-9, 0)])
def test_labels_of_any_size_give_the_rescaled_model(learner, search, scale, shift):
    tables, signal = mixed_parties(0, 800)
    settings = {"learner": learner, "split_search": search, "trees": 1 if learner == "cart" else 4}
    plain, large = (
        train_twin(blank_model(labels, 1, **settings), tables, labels)[0].margins
        for labels in (signal, signal * scale + shift)
    )
    assert (large - shift) / scale == pytest.approx(plain, abs=1e-5)


@pytest.mark.parametrize("learner", LEARNERS)
def test_weights_near_a_million_give_the_rescaled_model(learner):
    (own, theirs), signal = mixed_parties(0, 800)
    labels, weights = labels_for(None, signal), np.random.default_rng(0).integers(0, 4, 800)
    settings = {"learner": learner, "weight": "w", "trees": 1, "bins": 4, "split_search": "open"}
    plain, large = (
        train_twin(
            blank_model(labels, 1, **settings),
            [table_of(own.source.columns | {"w": weights * unit}), theirs],
            labels,
        )[0].margins
        for unit in (1, 1e6)
    )
    assert large == pytest.approx(plain, abs=1e-12)


@pytest.mark.parametrize("weights", [[-1, 1, 1], [np.nan, 1, 1], [np.inf, 1, 1], [0, 0, 0]])
def test_impossible_weights_are_refused(weights):
    labels = np.array([0.0, 1, 1])
    with pytest.raises(InputError, match="weight column 'w'"):
        train_twin(blank_model(labels, 0, weight="w"), [table_of({"w": weights})], labels)


@pytest.mark.parametrize("learner", LEARNERS)
def test_one_class_left_after_matching_or_weighting_is_refused(learner):
    table, settings = table_of({"w": [1, 1, 0]}), {"learner": learner, "split_search": "open"}
    for labels, more in ([0, 0, 0], {}), ([0, 0, 1], {"weight": "w"}):
        with pytest.raises(InputError, match=r"only one value on the \d common rows"):
            train_twin(blank_model([0, 1], 0, **settings, **more), [table], np.array(labels, float))


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_class_that_no_common_row_has_gets_no_weight(learner):
    tables, signal = mixed_parties(0, 200)
    settings = {"learner": learner, "objective": "softmax", "split_search": "open", "depth": 2}
    model = blank_model([0, 1, 2], 1, trees=5 if learner == "forest" else 1, **settings)
    fit, _ = train_twin(model, tables, 2 * labels_for(None, signal))
    assert objective_for(model.task, model.options).scores(fit.margins)[1].max() < 1e-5


@pytest.mark.parametrize(
    ("labels", "settings", "expected"),
    [
        (["yes", "no"], {}, ["no", "yes"]),
        ([1, -1], {}, ["-1", "1"]),
        ([1, 2], {"objective": "softmax"}, ["1", "2"]),
        (["BAD", "Good"], {}, ["Good", "BAD"]),
        ([0.896, 0.1], {"objective": "logistic"}, "holds fractions"),
        ([0.5, 1, 2], {"learner": "id3", "split_search": "open"}, "id3 needs classes"),
        ([0, 1, 2], {"objective": "logistic"}, "has 3 values"),
        ([-1, 2], {"objective": "poisson"}, "negative values"),
        (["a", "b"], {"objective": "squared"}, "classes, not numbers"),
        ([1, 1], {}, "only one value"),
    ],
)
def test_a_label_is_read_as_a_task_or_refused(labels, settings, expected, tmp_path):
    pl.DataFrame({"id": range(len(labels)), "y": labels}, strict=False).write_csv(
        tmp_path / "a.csv"
    )
    options = DatasetOptions(id=["id"], label="y")
    snapshot = create_snapshot(str(tmp_path / "a.csv"), options, tmp_path / "snapshot")
    if isinstance(expected, list):
        task = choose_task(snapshot, TrainOptions(**settings))
        assert (task.objective, task.classes) == ("logistic", expected)
    else:
        with pytest.raises(InputError, match=expected):
            choose_task(snapshot, TrainOptions(**settings))


def test_the_greatest_depth_is_stated():
    with pytest.raises(ValueError, match="less than or equal to 12"):
        TrainOptions(depth=13)
