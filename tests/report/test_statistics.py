"""Every figure against scikit-learn or SciPy, and every interval against a bootstrap."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as oracle
from sklearn.calibration import calibration_curve

from veilboost_common.training_options import TrainOptions
from veilboost_initiator.model import Task
from veilboost_initiator.objectives import objective_for
from veilboost_initiator.report import binary, multiclass, regression
from veilboost_initiator.report.charts import axis
from veilboost_initiator.report.performance import Contender
from veilboost_initiator.report.statistics import Ranking, captured, deciles, r_squared, rmse
from veilboost_initiator.scorecard import points
from veilboost_initiator.stability import stability

ROWS = 2000
WEIGHTED = pytest.mark.parametrize("weighted", [False, True])


def exactly(value):
    return pytest.approx(value, rel=1e-9)


def setting(objective, margins, weighted, classes=None):
    """A contender for each set of margins, then weights and the objective."""
    loss = objective_for(Task(objective=objective, classes=classes), TrainOptions())
    contenders = [Contender("", "", "line", some, loss.scores(some)) for some in margins]
    return contenders, np.random.default_rng(9).gamma(2, size=ROWS) ** weighted, loss


def two_models(decimals=9):
    rng = np.random.default_rng(0)
    own, theirs = rng.normal(size=(2, 1, ROWS))
    labels = (own + theirs + rng.logistic(size=ROWS) > 1.5)[0].astype(float)
    return labels, [(own + theirs - 1.5).round(decimals), (own - 1.3).round(decimals)]


@WEIGHTED
@pytest.mark.parametrize("decimals", [9, 0])
def test_binary_figures(weighted, decimals):
    labels, margins = two_models(decimals)
    contenders, weights, loss = setting("logistic", margins, weighted, ["0", "1"])
    found = binary.assess(contenders, labels, weights, loss).metrics
    for which, contender in zip(("model", "baseline"), contenders, strict=True):
        given, by = (labels, contender.scores[0]), {"sample_weight": weights}
        value = {name: getattr(metric, which).value for name, metric in found.items()}
        false_alarms, hits, _ = oracle.roc_curve(*given, **by, drop_intermediate=False)
        assert value == {
            "auc": exactly(oracle.roc_auc_score(*given, **by)),
            "gini": exactly(2 * oracle.roc_auc_score(*given, **by) - 1),
            "ks": exactly((hits - false_alarms).max()),
            "log_loss": exactly(oracle.log_loss(*given, **by)),
            "brier": exactly(oracle.brier_score_loss(*given, **by)),
        }
        ranking = Ranking(given[1], labels == 1, weights)
        assert (ranking.false_alarms, ranking.hits) == (exactly(false_alarms), exactly(hits))
        if not weighted:
            apart = stats.ks_2samp(given[1][labels == 1], given[1][labels == 0])
            assert value["ks"] == exactly(apart.statistic)


def test_the_auc_interval_is_delongs():
    labels, margins = two_models(1)
    wins = [np.heaviside(m[0, labels == 1, None] - m[0, labels == 0], 0.5) for m in margins]
    by_events, by_others = (np.array([some.mean(side) for some in wins]) for side in (1, 0))
    covariance = sum(np.cov(by) / by.shape[1] for by in (by_events, by_others))
    joint, alone = (Ranking(some[0], labels == 1, np.ones(ROWS)).auc for some in margins)
    for estimate, contrast in ((joint, [1, 0]), (joint - alone, [1, -1])):
        deviation = np.sqrt(contrast @ covariance @ contrast)
        assert estimate.interval == exactly(stats.norm.interval(0.95, estimate.value, deviation))


@WEIGHTED
@pytest.mark.parametrize("name", ["auc", "ks", "ks change", "rmse", "r2"])
def test_intervals_are_as_wide_as_a_bootstraps(name, weighted):
    labels, ((joint,), (alone,)) = two_models()
    weights = setting("squared", [], weighted)[1]

    def estimate(rows):
        y, w = labels[rows], weights[rows]
        if name in ("rmse", "r2"):
            errors = joint[rows] - alone[rows] / 2
            return rmse(errors, w) if name == "rmse" else r_squared(errors, joint[rows], w)
        ranking = Ranking(joint[rows], y == 1, w)
        if name == "ks change":
            return ranking.ks - Ranking(alone[rows], y == 1, w).ks
        return getattr(ranking, name)

    rows = np.arange(ROWS)
    resampled = stats.bootstrap(
        [rows], lambda some: estimate(some).value, n_resamples=300, method="basic", rng=1
    )
    low, high = estimate(rows).interval
    assert (high - low) / (2 * 1.96) == pytest.approx(resampled.standard_error, rel=0.2)


def test_deciles_and_gains():
    labels, ((margins,), _) = two_models()
    scores, ones = stats.logistic.cdf(margins), np.ones(ROWS)
    bands = deciles(scores, labels, ones, binary=True)[::-1]
    observed, predicted = calibration_curve(labels, scores, n_bins=10, strategy="quantile")
    assert [band.observed for band in bands] == exactly(observed)
    assert [band.predicted for band in bands] == exactly(predicted)
    for band in bands:
        test = stats.binomtest(round(band.observed * band.rows), band.rows)
        assert band.interval == pytest.approx(tuple(test.proportion_ci(method="wilson")), abs=1e-12)
    recalls = [oracle.recall_score(labels, scores >= band.lowest) for band in reversed(bands)]
    assert captured(scores, labels, ones, np.arange(1, 11) / 10) == exactly(recalls)


@pytest.mark.parametrize("counts", [[100], [95, 5], [5, 95], [30, 40, 30]])
def test_equal_scores_share_a_band(counts):
    scores = np.repeat(np.arange(len(counts)) / 4, counts)
    bands = deciles(scores, scores, np.ones(100), binary=False)
    assert [band.rows for band in reversed(bands)] == counts


@WEIGHTED
def test_multiclass_figures(weighted):
    rng, classes = np.random.default_rng(1), ["a", "b", "c"]
    margins = rng.normal(size=(3, ROWS))
    labels = (margins + rng.gumbel(size=(3, ROWS))).argmax(0).astype(float)
    contenders, weights, loss = setting("softmax", [margins], weighted, classes)
    found = multiclass.assess(contenders, labels, weights, loss, classes)
    scores, predicted, by = contenders[0].scores.T, margins.argmax(0), {"sample_weight": weights}
    assert {name: metric.model.value for name, metric in found.metrics.items()} == {
        "accuracy": exactly(oracle.accuracy_score(labels, predicted, **by)),
        "auc": exactly(oracle.roc_auc_score(labels, scores, multi_class="ovr", **by)),
        "log_loss": exactly(oracle.log_loss(labels, scores, **by)),
    }
    precision, recall, *_ = oracle.precision_recall_fscore_support(labels, predicted, **by)
    assert [one.precision for one in found.tables["classes"]] == exactly(precision)
    assert [one.recall for one in found.tables["classes"]] == exactly(recall)
    confusion = oracle.confusion_matrix(labels, predicted, normalize="true", **by)
    assert np.array(list(found.tables["confusion"].values())) == exactly(confusion)


@WEIGHTED
def test_regression_figures(weighted):
    rng = np.random.default_rng(2)
    margins = rng.normal(size=(1, ROWS))
    labels = rng.poisson(np.exp(margins[0])).astype(float)
    contenders, weights, loss = setting("poisson", [margins], weighted)
    found = regression.assess(contenders, labels, weights, loss).metrics
    given, by = (labels, np.exp(margins[0])), {"sample_weight": weights}
    assert {name: metric.model.value for name, metric in found.items()} == {
        "rmse": exactly(oracle.root_mean_squared_error(*given, **by)),
        "mae": exactly(oracle.mean_absolute_error(*given, **by)),
        "r2": exactly(oracle.r2_score(*given, **by)),
        "deviance": exactly(oracle.mean_poisson_deviance(*given, **by)),
    }


@pytest.mark.parametrize(
    ("shift", "rows", "verdict"),
    [
        (0, 3000, "stable"),
        (0.4, 3000, "moderate shift"),
        (1, 3000, "large shift"),
        (0, 100, "too few rows to judge"),
    ],
)
def test_stability_is_the_symmetric_divergence_over_training_deciles(shift, rows, verdict):
    rng = np.random.default_rng(3)
    training, batch = rng.normal(size=(1, 5000)), rng.normal(shift, size=(1, rows))
    edges = [-np.inf, *np.sort(training[0])[499:-1:500] + 1e-12, np.inf]
    before, after = (np.histogram(some, edges)[0] for some in (training, batch))
    found = stability(training, batch, None)
    assert found.psi == exactly(stats.entropy(before, after) + stats.entropy(after, before))
    assert found.verdict == verdict


def test_stability_names_the_class_that_moved_and_stays_finite():
    training = np.random.default_rng(4).random((3, 1000))
    found = stability(training, training + np.array([[0], [5], [0]]), ["a", "b", "c"])
    assert (found.of_class, found.verdict, found.actual[-1]) == ("b", "large shift", 1)
    assert np.isfinite(found.psi)


def test_points_double_the_odds():
    assert points(1 / (1 + np.array([25, 50, 100]))) == exactly([580, 600, 620])
    assert points(np.array([1 / 20, 1 / 77]), 500, 19, 40) == exactly([500, 580])
    assert np.isfinite(points(np.array([0.0, 1.0]))).all()


@pytest.mark.parametrize("values", [[0, 0], [3, 3], [-7e9, 2e9], [1e-7, 4e-7], [0.3101, 0.3109]])
def test_an_axis_covers_its_values_with_distinct_labels(values):
    made = axis("", values)
    assert made.low <= min(values) <= max(values) <= made.high > made.low
    assert 3 <= len(set(made.ticks.values())) == len(made.ticks) <= 9
