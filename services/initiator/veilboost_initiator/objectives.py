"""The losses that boosting can fit. Margins are shaped (outputs, rows)."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit, log_softmax, softmax, xlogy

from veilboost_common.arrays import Floats
from veilboost_common.training_options import TrainOptions
from veilboost_initiator.model import Task

_TINY = 1e-16
_LEAST_MEAN_HESSIAN = 0.1


class Objective(ABC):
    loss_name: str
    max_delta_step = 0.0  # none

    def __init__(self, task: Task, options: TrainOptions) -> None:
        self._outputs, self._options = task.outputs, options
        if options.max_delta_step is not None:
            self.max_delta_step = options.max_delta_step

    @abstractmethod
    def base(self, labels: Floats, weights: Floats) -> Floats:
        """The best constant margin of each output."""

    @abstractmethod
    def derivatives(self, margins: Floats, labels: Floats) -> tuple[Floats, Floats]:
        """Gradients and hessians, shaped like the margins."""

    @abstractmethod
    def losses(self, margins: Floats, labels: Floats) -> Floats:
        """One for each row."""

    def scores(self, margins: Floats) -> Floats:
        return margins

    def loss(self, margins: Floats, labels: Floats, weights: Floats) -> float:
        return float(np.average(self.losses(margins, labels), weights=weights))


class Logistic(Objective):
    loss_name = "log_loss"

    def base(self, labels: Floats, weights: Floats) -> Floats:
        return np.log([np.sum(weights * labels) / np.sum(weights * (1 - labels))])

    def derivatives(self, margins: Floats, labels: Floats) -> tuple[Floats, Floats]:
        chance = expit(margins)
        return chance - labels, np.maximum(chance * (1 - chance), _TINY)

    def losses(self, margins: Floats, labels: Floats) -> Floats:
        margin = margins[0]
        return np.log1p(np.exp(-np.abs(margin))) + np.maximum(margin, 0) - labels * margin

    def scores(self, margins: Floats) -> Floats:
        return expit(margins)


class Softmax(Objective):
    loss_name = "log_loss"

    def base(self, labels: Floats, weights: Floats) -> Floats:
        shares = np.bincount(labels.astype(np.int64), weights, self._outputs) / weights.sum()
        logs = np.log(np.maximum(shares, 1e-6))
        return logs - logs.mean()

    def derivatives(self, margins: Floats, labels: Floats) -> tuple[Floats, Floats]:
        chances = softmax(margins, 0)
        hessians = np.maximum(2 * chances * (1 - chances), _TINY)
        return chances - indicators(labels, self._outputs), hessians

    def losses(self, margins: Floats, labels: Floats) -> Floats:
        return -log_softmax(margins, 0)[labels.astype(np.int64), np.arange(len(labels))]

    def scores(self, margins: Floats) -> Floats:
        return _as_shares(np.exp(margins - margins.max(0)))


class Squared(Objective):
    loss_name = "rmse"

    def base(self, labels: Floats, weights: Floats) -> Floats:
        return np.array([np.average(labels, weights=weights)])

    def derivatives(self, margins: Floats, labels: Floats) -> tuple[Floats, Floats]:
        return margins - labels, np.ones_like(margins)

    def losses(self, margins: Floats, labels: Floats) -> Floats:
        return (margins[0] - labels) ** 2

    def loss(self, margins: Floats, labels: Floats, weights: Floats) -> float:
        return super().loss(margins, labels, weights) ** 0.5


class Huber(Objective):
    """The smooth form, as XGBoost's `reg:pseudohubererror`."""

    loss_name = "huber"

    def base(self, labels: Floats, weights: Floats) -> Floats:
        return np.quantile(labels, [0.5], weights=weights, method="inverted_cdf")

    def derivatives(self, margins: Floats, labels: Floats) -> tuple[Floats, Floats]:
        root = self._root(margins, labels)
        # Far from the fit the true hessian vanishes and Newton's step overshoots without bound.
        # This floor keeps the step within four times the residual.
        hessians = np.maximum(root**-3, 0.25 / root)
        # With labels in units far above the slope, such as money, all the hessians together would
        # weigh less than --min-child-weight and --reg-lambda, and no tree would learn anything.
        scale = max(1, _LEAST_MEAN_HESSIAN / hessians.mean())
        return scale * (margins - labels) / root, scale * hessians

    def losses(self, margins: Floats, labels: Floats) -> Floats:
        return self._options.huber_slope**2 * (self._root(margins[0], labels) - 1)

    def _root(self, margins: Floats, labels: Floats) -> Floats:
        return np.hypot(1, (margins - labels) / self._options.huber_slope)


class _LogLink(Objective):
    def base(self, labels: Floats, weights: Floats) -> Floats:
        return np.log([max(np.average(labels, weights=weights), _TINY)])

    def scores(self, margins: Floats) -> Floats:
        return np.exp(margins)


class Poisson(_LogLink):
    loss_name = "deviance"
    max_delta_step = 0.7

    def derivatives(self, margins: Floats, labels: Floats) -> tuple[Floats, Floats]:
        return np.exp(margins) - labels, np.exp(margins + self.max_delta_step)

    def losses(self, margins: Floats, labels: Floats) -> Floats:
        return 2 * (xlogy(labels, labels) - labels * (margins[0] + 1) + np.exp(margins[0]))


class Tweedie(_LogLink):
    loss_name = "deviance"

    def derivatives(self, margins: Floats, labels: Floats) -> tuple[Floats, Floats]:
        power = self._options.tweedie_variance_power
        pull, push = labels * np.exp((1 - power) * margins), np.exp((2 - power) * margins)
        return push - pull, (2 - power) * push - (1 - power) * pull

    def losses(self, margins: Floats, labels: Floats) -> Floats:
        one, two = np.array([1, 2]) - self._options.tweedie_variance_power
        pull, push = labels * np.exp(one * margins[0]), np.exp(two * margins[0])
        return 2 * (labels**two / (one * two) - pull / one + push / two)


class ClassShares(Objective):
    """For trees that are averaged: least squares on class indicators, which is the Gini index.

    Their margins are already probabilities.
    """

    loss_name = "log_loss"

    def base(self, labels: Floats, weights: Floats) -> Floats:
        # Not the mean: from a half, gradients stay whole once doubled, and so are never rounded.
        return np.full(self._outputs, 0.5)

    def derivatives(self, margins: Floats, labels: Floats) -> tuple[Floats, Floats]:
        targets = labels if self._outputs == 1 else indicators(labels, self._outputs)
        return margins - targets, np.ones_like(margins)

    def losses(self, margins: Floats, labels: Floats) -> Floats:
        chances = self.scores(margins)
        if self._outputs == 1:
            chances = np.concatenate([1 - chances, chances])
        return -np.log(np.maximum(chances[labels.astype(np.int64), np.arange(len(labels))], _TINY))

    def scores(self, margins: Floats) -> Floats:
        if self._outputs == 1:
            return margins.clip(0, 1)
        return _as_shares(margins.clip(_TINY, 1))


def _as_shares(weights: Floats) -> Floats:
    """`sum` would add a lone row's classes in another order, and change its last bit."""
    return weights / weights.cumsum(0)[-1]


def indicators(labels: Floats, classes: int) -> Floats:
    return (labels == np.arange(classes)[:, None]).astype(np.float64)


_BY_NAME: dict[str, type[Objective]] = {
    "logistic": Logistic,
    "softmax": Softmax,
    "squared": Squared,
    "huber": Huber,
    "poisson": Poisson,
    "tweedie": Tweedie,
}


def objective_for(task: Task, options: TrainOptions) -> Objective:
    if task.classes and options.learner != "boost":
        return ClassShares(task, options)
    return _BY_NAME[task.objective](task, options)
