"""Data split between two parties, fitted by the plaintext twin and by XGBoost and scikit-learn.

The twin's model is the federation's bit for bit, and far quicker to get.
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xgboost
from scipy.special import expit
from sklearn import ensemble, metrics, tree

from veilboost_common.data.binning import bin_feature
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.datasets.snapshot import create_snapshot
from veilboost_common.node.aligned import aligned
from veilboost_common.training_options import TrainOptions
from veilboost_initiator.labels import choose_task, read_labels

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from federation import blank_model, score_twin, train_twin
from tables import table_of

LABELS = {"credit": "default", "marketing": "y", "bankruptcy": "class", "breast": "y"}
USUAL = {"trees": 50, "depth": 4, "bins": 32, "learning_rate": 0.1}
FATE = {"trees": 5, "depth": 3, "bins": 16, "learning_rate": 0.3}
XGBOOST_OBJECTIVES = {
    "logistic": "binary:logistic",
    "softmax": "multi:softprob",
    "squared": "reg:squarederror",
    "huber": "reg:pseudohubererror",
    "poisson": "count:poisson",
    "tweedie": "reg:tweedie",
}
_XGBOOST_NAMES = {"depth": "max_depth", "bins": "max_bin"}


@dataclass
class Problem:
    tables: list  # the initiator's, then the participant's
    labels: np.ndarray
    test_tables: list
    test_labels: np.ndarray

    def fit(self, monotone=None, **settings):
        """The model, and its scores of the test rows as (outputs, rows)."""
        model = blank_model(self.labels, len(self.tables) - 1, **settings)
        _, rules = train_twin(model, self.tables, self.labels, monotone)
        return model, score_twin(model, rules, self.test_tables)

    def veilboost(self, **settings):
        return self.fit(**settings)[1]

    def xgboost(self, objective="logistic", trees=100, weight=None, base_margin=None, **settings):
        """On the pooled columns, with text one-hot."""
        parameters = {_XGBOOST_NAMES.get(name, name): value for name, value in settings.items()}
        parameters |= {"objective": XGBOOST_OBJECTIVES[objective], "nthread": 1}
        if objective == "softmax":
            parameters["num_class"] = int(self.labels.max()) + 1
        train, test = map(xgboost.DMatrix, self._pooled(without=(weight, base_margin)))
        train.set_label(self.labels)
        if weight:
            weights = self.tables[0].numbers(weight)
            train.set_weight(weights / weights.mean())
        if base_margin:
            train.set_base_margin(self.tables[0].numbers(base_margin))
            test.set_base_margin(self.test_tables[0].numbers(base_margin))
        scores = xgboost.train(parameters, train, trees).predict(test)
        return scores.reshape(len(scores), -1).T.astype(float)

    def scikit_learn(self, learner, objective, bins, **settings):
        """The estimator, and its scores. It is given the bins that Veilboost chooses."""
        kind = "Regressor" if objective == "squared" else "Classifier"
        if learner == "forest":
            estimator = getattr(ensemble, f"RandomForest{kind}")(random_state=0, **settings)
        else:
            estimator = getattr(tree, f"DecisionTree{kind}")(random_state=0, **settings)
        train, test = self._pooled(bins=bins)
        estimator.fit(train, self.labels)
        if objective == "squared":
            return estimator, estimator.predict(test)[None]
        return estimator, estimator.predict_proba(test).T[objective == "logistic" :]

    def auc(self, scores):
        return metrics.roc_auc_score(self.test_labels, scores[0])

    def loss(self, objective, scores):
        labels = self.test_labels
        if objective in ("logistic", "softmax"):
            return metrics.log_loss(
                labels, (scores / scores.sum(0) if len(scores) > 1 else scores).T
            )
        if objective == "huber":
            return np.mean(np.hypot(1, scores[0] - labels) - 1)
        power = {"squared": 0, "poisson": 1, "tweedie": 1.5}[objective]
        return metrics.mean_tweedie_deviance(labels, scores[0], power=power)

    def accuracy(self, objective, scores):
        """The share of rows that are right, or R squared."""
        if objective == "squared":
            return metrics.r2_score(self.test_labels, scores[0])
        return np.mean(
            (scores[0] > 0.5 if len(scores) == 1 else scores.argmax(0)) == self.test_labels
        )

    def _pooled(self, without=(), bins=None):
        def columns(trained, table, name):
            if trained.features[name] == "category":
                codes, levels = table.categories(name)
                places = {level: code for code, level in enumerate(levels)}
                return [codes == places.get(one, -2) for one in trained.categories(name).levels]
            values = table.numbers(name).astype(np.float32)
            if bins is None:
                return [values]
            return [
                np.where(np.isnan(values), np.nan, np.digitize(values, column.thresholds))
                for column, _ in bin_feature(trained, name, bins, "quantile")
            ]

        return [
            np.array(
                [
                    column
                    for trained, table in zip(self.tables, tables, strict=True)
                    for name in trained.features
                    if name not in without
                    for column in columns(trained, table, name)
                ],
                np.float32,
            ).T
            for tables in (self.tables, self.test_tables)
        ]


def public(data, name):
    """From the folder of public data sets. As FATE does, judge `breast` on its training rows."""

    def matched(suffix):
        snapshots = []
        for role, label in ("initiator", LABELS[name]), ("participant", None):
            with tempfile.TemporaryDirectory() as folder:
                file, options = (
                    data / name / f"{role}{suffix}.csv",
                    DatasetOptions(id=["id"], label=label),
                )
                snapshots.append(create_snapshot(str(file), options, Path(folder, "snapshot")))
        ids = [snapshot.ids().to_numpy().astype(str) for snapshot in snapshots]
        _, *rows = np.intersect1d(*ids, return_indices=True)
        labels = read_labels(snapshots[0], rows[0], choose_task(snapshots[0], TrainOptions()))
        return list(map(aligned, snapshots, rows)), labels

    return Problem(*matched(""), *matched("" if name == "breast" else "_test"))


def generated(draw, rows, test_rows, seed=0):
    """`draw(rng, rows)` gives the initiator's columns, the participant's, and the labels."""
    parts = []
    for part, count in enumerate((rows, test_rows)):
        *parties, labels = draw(np.random.default_rng([seed, part]), count)
        parts += [[table_of(columns, count) for columns in parties], labels.astype(float)]
    return Problem(*parts)


def _features(rng, rows, theirs):
    own, other = (
        {f"{prefix}{i}": rng.normal(size=rows) for i in range(count)}
        for prefix, count in (("a", 4), ("b", theirs))
    )
    signal = 0.6 * own["a0"] + np.sin(2 * other["b0"]) + 0.5 * own["a1"] * other["b1"]
    return own, other, signal + 0.4 * np.abs(other["b2"]) + 0.3 * other["b3"]


def suited_to(objective, theirs=4):
    def draw(rng, rows):
        own, other, signal = _features(rng, rows, theirs)
        claims = rng.poisson(np.exp(0.6 * signal - 0.5))
        labels = {
            "logistic": rng.random(rows) < expit(1.5 * signal - 1),
            "softmax": np.digitize(signal + rng.logistic(size=rows) / 2, [-0.7, 0.3, 1.3]),
            "squared": signal + rng.normal(size=rows) / 2,
            "huber": signal + rng.standard_t(3, rows) / 2,
            "poisson": claims,
            "tweedie": rng.gamma(2 * claims, 3),
        }
        return own, other, labels[objective]

    return draw


def rare_events(theirs, tail=False):
    """About 1% events. With `tail`, a third come from the top 3% of one partner's feature."""

    def draw(rng, rows):
        own, other, signal = _features(rng, rows, theirs)
        margin = signal - 5.5 + tail * (3 * (other[f"b{theirs - 1}"] > 1.88) - 0.3)
        return own, other, rng.random(rows) < expit(margin)

    return draw


def many_levels(rng, rows):
    """The partner has a text column of 1,000 levels, of unequal frequency, each with an effect."""
    effects, shares = np.random.default_rng(0).normal(size=1000), 1 / np.arange(10, 1010)
    levels = rng.choice(1000, rows, p=shares / shares.sum())
    own, other, signal = _features(rng, rows, 4)
    other["postcode"] = np.char.add("P", levels.astype(str))
    return own, other, rng.random(rows) < expit(0.5 * signal + 1.5 * effects[levels] - 1)
