"""The learners: what each round of trees is fitted to, and when to stop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from veilboost_common.arrays import Flags, Floats
from veilboost_common.crypto.randomness import Stream, derive_key
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.data.table import Table
from veilboost_common.errors import InputError
from veilboost_initiator.class_criterion import ClassCriterion
from veilboost_initiator.forest import Forest
from veilboost_initiator.gradient_criterion import GradientCriterion, Growth
from veilboost_initiator.gradients import Gradients
from veilboost_initiator.grower import Criterion, grow
from veilboost_initiator.metrics import evaluate
from veilboost_initiator.model import Model, Round, Tree
from veilboost_initiator.objectives import objective_for
from veilboost_initiator.scoring import starting_margins
from veilboost_initiator.sources import Source


@dataclass(frozen=True)
class Examples:
    table: AlignedTable
    labels: Floats  # quantities, or places in the task's classes


class Rounds:
    """Adds rounds to a model. Each depends only on the data, the seed and the rounds before, so a
    resumed job ends with the same model as an unbroken one."""

    def __init__(self, model: Model, examples: Examples, validation: Examples | None) -> None:
        self._model, self._examples, self._validation = model, examples, validation
        self._options = options = model.options
        self._objective, labels = objective_for(model.task, options), examples.labels
        self._is_boosted = options.learner == "boost"
        # Reproducible, yet unknown to a partner. Ranks make it the same for rescaled labels.
        self._key = derive_key(options.seed, np.unique(labels, return_inverse=True)[1].tobytes())
        self.held_out = self._hold_out()
        self._given_weights = read_weights(examples.table, options.weight)
        self._validation_weights = (
            read_weights(validation.table, options.weight) if validation else np.empty(0)
        )
        self._weights = self._given_weights * ~self.held_out
        if options.scale_pos_weight != 1:
            self._weights *= np.where(labels == 1, options.scale_pos_weight, 1)
        if len(np.unique(labels[self._weights > 0])) < 2:
            raise InputError(
                f"the label has only one value on the {np.count_nonzero(self._weights):,} common "
                "rows left to train on, so there is nothing to learn"
            )
        if not model.base:
            base = self._objective.base(labels, self._weights)
            model.base = (
                base * (options.base_margin is None and not model.counts_classes)
            ).tolist()
        self._start = starting_margins(model, examples.table)
        self.validation_margins: Floats | None = None
        self._growth = Growth(
            reg_lambda=options.reg_lambda * self._is_boosted,
            gamma=options.gamma,
            max_delta_step=self._objective.max_delta_step,
            shrinkage=options.learning_rate if self._is_boosted else 1 / model.planned_rounds,
            # The Gini index of two classes is twice the variance of their indicator.
            cost_per_split=options.ccp_alpha / (2 if model.task.classes else 1),
        )

    def catch_up(self, sources: Sequence[Source]) -> None:
        """Find the margins of the trees that the model has, by scoring."""
        self.margins = self._start.copy()
        if self._validation:
            self.validation_margins = starting_margins(self._model, self._validation.table)
        if trees := self._model.trees:
            self._score(sources, trees, 0, self.margins, validation=False)
            if self.validation_margins is not None:
                self._score(sources, trees, 0, self.validation_margins, validation=True)

    def add_round(self, sources: Sequence[Source]) -> None:
        model, labels = self._model, self._examples.labels
        first, trees = sum(len(finished.trees) for finished in model.rounds), []
        for output, criterion in enumerate(self._criteria(first)):
            tree, reach = grow(sources, first + output, criterion, self._options.depth)
            tree.output = output
            trees.append(tree)
            Forest([tree], 0).add_leaves(self.margins, slice(None), reach)
            if self.validation_margins is not None:
                self._score(
                    sources, [tree], first + output, self.validation_margins, validation=True
                )
        loss = self._objective.loss(self._so_far(self.margins), labels, self._weights)
        train = {self._objective.loss_name: loss}
        model.rounds.append(Round(trees=trees, train=train, validation=self._validate()))
        self._stop_if_due()
        if isinstance(criterion, ClassCriterion) and criterion.met_node_limit:
            model.stopped = "node limit"

    def _criteria(self, first_tree: int) -> Iterator[Criterion]:
        """One for each tree of the next round."""
        labels, weights = self._examples.labels, self._draw_weights(len(self._model.rounds))
        if self._model.counts_classes:
            yield ClassCriterion(self._model, labels, weights, self._stream("rounding", first_tree))
            return
        fitted = self.margins if self._is_boosted else self._start
        gradients, hessians = self._objective.derivatives(fitted, labels)
        if not np.isfinite(gradients.sum() + hessians.sum()):
            raise InputError("the loss overflowed: lower --learning-rate or set --max-delta-step")
        for output, (gradient, hessian) in enumerate(zip(gradients, hessians, strict=True)):
            rounded = Gradients(
                gradient * weights,
                hessian * weights,
                self._growth.reg_lambda,
                self._options.min_child_weight,
                self._stream("rounding", first_tree + output),
            )
            yield GradientCriterion(rounded, self._growth)

    def _stop_if_due(self) -> None:
        model, options, name = self._model, self._options, self._objective.loss_name
        rounds = model.rounds[model.inherited_rounds :]
        if len(rounds) == model.planned_rounds:
            model.stopped = "trees"
        elif (
            len(rounds) > 1
            and abs(rounds[-1].train[name] - rounds[-2].train[name]) < options.tolerance
        ):
            model.stopped = "tolerance"
        if options.early_stopping_rounds:
            best = int(np.argmin([finished.validation[name] for finished in rounds]))
            if len(rounds) - 1 - best >= options.early_stopping_rounds:
                model.stopped = "early stopping"
            if model.stopped:
                del model.rounds[model.inherited_rounds + best + 1 :]

    def _validate(self) -> dict[str, float]:
        if self._validation and self.validation_margins is not None:
            margins, labels = self.validation_margins, self._validation.labels
            weights = self._validation_weights
        elif (rows := self.held_out).any():
            margins, labels = self.margins[:, rows], self._examples.labels[rows]
            weights = self._given_weights[rows]
        else:
            return {}
        return evaluate(self._model.task, self._objective, self._so_far(margins), labels, weights)

    def _so_far(self, margins: Floats) -> Floats:
        """An unfinished forest is the average of the trees that it has."""
        if self._is_boosted:
            return margins
        base, grown = np.array(self._model.base)[:, None], len(self._model.rounds) + 1
        return base + (margins - base) * (self._model.planned_rounds / grown)

    def _score(
        self,
        sources: Sequence[Source],
        trees: list[Tree],
        first: int,
        margins: Floats,
        *,
        validation: bool,
    ) -> None:
        which = slice(first, first + len(trees))
        owners = [source.sides(which, validation=validation) for source in sources]
        Forest(trees, self._model.depth).add_to(margins, owners)

    def _stream(self, *purpose: str | int) -> Stream:
        return Stream(derive_key(self._key, *purpose))

    def _draw_weights(self, index: int) -> Floats:
        rows, share = len(self._weights), self._options.subsample
        if self._options.learner == "forest":  # with replacement
            draws = self._stream("rows", index).uniform(max(1, round(share * rows))) * rows
            return self._weights * np.bincount(draws.astype(np.int64), minlength=rows)
        if share < 1:
            return self._weights * (self._stream("rows", index).uniform(rows) < share)
        return self._weights

    def _hold_out(self) -> Flags:
        """The same share of each class, or of each range of a quantity."""
        labels, share = self._examples.labels, self._options.validation_fraction
        held = np.zeros(len(labels), np.bool_)
        if share:
            order = np.lexsort((self._stream("validation").words(len(labels)), labels))
            held[order] = np.diff(np.floor(np.arange(len(labels) + 1) * share + 0.5)) > 0
            if not held.any():
                raise InputError(f"--validation-fraction {share} holds out none of the common rows")
        return held


def read_weights(table: Table, name: str | None) -> Floats:
    """With mean one, so that the other settings mean the same in any unit of weight."""
    if name is None:
        return np.ones(table.rows)
    weights = table.numbers(name).astype(np.float64)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise InputError(
            f"the weight column {name!r} must hold numbers of zero or more, not all of them "
            "zero and none missing"
        )
    return weights / weights.mean()
