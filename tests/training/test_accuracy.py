"""Models against XGBoost and scikit-learn on the pooled columns."""

import numpy as np
import pytest
from scipy.stats import ks_2samp
from sklearn import metrics

from federation import blank_model, score_twin, train_twin
from problems import FATE, USUAL, XGBOOST_OBJECTIVES, generated, many_levels, public, suited_to
from tables import table_of


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("credit", 0.771),
        ("marketing", 0.785 - 0.005),
        ("bankruptcy", 0.945 - 0.01),
        ("breast", 0.994),
    ],
)
def test_auc_on_public_data(name, least, shared_data):
    problem = public(shared_data, name)
    assert problem.auc(problem.veilboost(**FATE if name == "breast" else USUAL)) >= least


def test_a_text_column_of_a_thousand_levels():
    problem = generated(many_levels, 10_000, 10_000)
    settings = USUAL | {"trees": 20, "learning_rate": 0.3}
    ours, theirs = (problem.auc(fit(**settings)) for fit in (problem.veilboost, problem.xgboost))
    assert ours > theirs - 0.01
    problem.tables[1] = problem.tables[1].without(["postcode"])
    assert ours > problem.auc(problem.veilboost(**settings)) + 0.05


@pytest.mark.parametrize("objective", XGBOOST_OBJECTIVES)
def test_each_objective_is_within_two_percent_of_xgboost(objective):
    problem = generated(suited_to(objective), 6000, 10_000)
    settings = USUAL | {"objective": objective, "trees": 30, "learning_rate": 0.2}
    ours, theirs = (fit(**settings) for fit in (problem.veilboost, problem.xgboost))
    assert problem.loss(objective, ours) < 1.02 * problem.loss(objective, theirs)


def few_values(objective):
    """With no more values than bins, every library tries the same splits."""

    def draw(rng, rows):
        own, other, labels = suited_to(objective)(rng, rows)
        own, other = ({n: np.round(2 * x).clip(-4, 4) for n, x in p.items()} for p in (own, other))
        own |= {"weight": rng.integers(1, 9, rows), "offset": rng.normal(size=rows) / 2}
        return own, other, labels

    return draw


@pytest.mark.parametrize(
    "settings",
    [
        {"weight": "weight"},
        {"scale_pos_weight": 4, "base_margin": "offset"},  # XGBoost's own start is approximate
        {"base_margin": "offset"},
        {"base_margin": "offset", "objective": "poisson", "weight": "weight"},
        {"reg_lambda": 50, "min_child_weight": 60},
        {"gamma": 25},
        {"max_delta_step": 2.5, "objective": "squared"},
        {"objective": "tweedie", "tweedie_variance_power": 1.2},
        {"objective": "softmax", "depth": 1},
    ],
    ids=str,
)
def test_an_option_means_what_it_means_in_xgboost(settings):
    problem = generated(few_values(settings.get("objective", "logistic")), 3000, 500)
    unused = [name for name in ("weight", "offset") if name not in settings.values()]
    problem.tables[0] = problem.tables[0].without(unused)
    settings = {"trees": 3, "depth": 2, "learning_rate": 0.5} | settings
    ours, theirs = problem.veilboost(split_search="open", **settings), problem.xgboost(**settings)
    assert ours == pytest.approx(theirs, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("alpha", [0, 0.0007, 0.004])
@pytest.mark.parametrize("objective", ["logistic", "softmax", "squared"])
def test_cart_is_scikit_learns_tree(objective, alpha):
    problem = generated(suited_to(objective), 4000, 2000)
    common = {"learner": "cart", "objective": objective, "bins": 16, "ccp_alpha": alpha}
    model, ours = problem.fit(depth=5, min_child_weight=40, split_search="open", **common)
    estimator, theirs = problem.scikit_learn(max_depth=5, min_samples_leaf=40, **common)
    assert sum(not node.children for node in model.trees[0].nodes) == estimator.get_n_leaves()
    assert np.mean(np.abs(ours - theirs).max(0) < 1e-9) > 0.97


@pytest.mark.parametrize(
    ("learner", "objective"),
    [
        ("cart", "logistic"),
        ("cart", "squared"),
        *(("forest", o) for o in ("logistic", "softmax", "squared")),
    ],
)
def test_sealed_trees_and_forests_are_as_accurate_as_scikit_learns(learner, objective):
    problem = generated(suited_to(objective), 5000, 10_000)
    trees = {"trees": 30} if learner == "forest" else {}
    ours = problem.veilboost(learner=learner, objective=objective, depth=6, bins=16, **trees)
    estimators = {"n_estimators": 30} if trees else {}
    _, theirs = problem.scikit_learn(learner, objective, 16, max_depth=6, **estimators)
    assert problem.accuracy(objective, ours) > problem.accuracy(objective, theirs) - 0.01


@pytest.mark.parametrize("learner", ["boost", "forest", "cart", "c45"])
def test_validation_metrics_are_scikit_learns(learner):
    problem = generated(few_values("logistic"), 1500, 700)
    settings = {"learner": learner, "weight": "weight", "split_search": "open", "depth": 2}
    model = blank_model(
        problem.labels, 1, trees=3 if learner in ("boost", "forest") else 1, **settings
    )
    labels, weights = problem.test_labels, problem.test_tables[0].numbers("weight")
    _, rules = train_twin(
        model, problem.tables, problem.labels, None, (problem.test_tables, labels)
    )
    (scores,) = score_twin(model, rules, problem.test_tables)
    events, others = (np.repeat(scores, np.int64(weights * (labels == n))) for n in (1, 0))
    assert model.rounds[-1].validation == pytest.approx(
        {
            "log_loss": metrics.log_loss(labels, scores, sample_weight=weights),
            "rmse": metrics.root_mean_squared_error(labels, scores, sample_weight=weights),
            "auc": metrics.roc_auc_score(labels, scores, sample_weight=weights),
            "ks": ks_2samp(events, others, method="asymp").statistic,
        }
    )


@pytest.mark.parametrize("objective", ["softmax", "poisson", "tweedie", "huber"])
def test_a_held_out_fraction_is_scored_but_not_learnt(objective):
    problem = generated(suited_to(objective), 1000, 1)
    model = blank_model(problem.labels, 1, objective=objective, trees=3, validation_fraction=0.3)
    fit, rules = train_twin(model, problem.tables, problem.labels)
    problem.test_labels = problem.labels[fit.held_out]
    loss = problem.loss(objective, score_twin(model, rules, problem.tables)[:, fit.held_out])
    assert next(iter(model.rounds[-1].validation.values())) == pytest.approx(loss)
    assert (fit.held_out.sum(), model.trees[0].nodes[0].rows) == (300, 700)


@pytest.mark.parametrize("search", ["sealed", "open"])
@pytest.mark.parametrize("learner", ["boost", "forest", "cart"])
def test_monotone_constraints_hold_of_final_scores_for_either_party(learner, search):
    def draw(rng, rows):
        own, other, labels = suited_to("squared")(rng, rows)
        other["b0"][rng.random(rows) < 0.1] = np.nan
        return own, other, labels + np.sin(3 * own["a0"])

    problem, steps = generated(draw, 3000, 40), np.linspace(-3, 3, 50)
    settings = {
        "learner": learner,
        "split_search": search,
        "depth": 6,
        "trees": 1 if learner == "cart" else 8,
    }

    def slopes(party, name, model, rules):
        columns = [
            {n: x.repeat(50) for n, x in t.source.columns.items()} for t in problem.test_tables
        ]
        columns[party][name] = np.tile(steps, 40)
        return np.diff(score_twin(model, rules, list(map(table_of, columns))).reshape(40, 50))

    for own, theirs in ({}, {}), ({"a0": 1}, {"b0": -1}):
        model = blank_model(problem.labels, 1, monotone_constraints=own, **settings)
        _, rules = train_twin(model, problem.tables, problem.labels, theirs)
        for rises in slopes(0, "a0", model, rules), -slopes(1, "b0", model, rules):
            assert rises.max() > 0
            assert (rises.min() >= 0) == bool(own)
