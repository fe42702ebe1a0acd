"""Trains and scores in one process: by the protocols, and by their plaintext twins."""

from functools import partial

import numpy as np

from loopback import run_star
from veilboost_common.data.cache import Cache
from veilboost_common.protocols.scoring import LocalSides, OwnSplits
from veilboost_common.training_options import TrainOptions
from veilboost_initiator import scoring
from veilboost_initiator.model import Task
from veilboost_initiator.objectives import objective_for
from veilboost_initiator.rounds import Examples
from veilboost_initiator.training import Twin, new_model, train
from veilboost_participant import scoring as participant_scoring
from veilboost_participant.share import Share
from veilboost_participant.training import Grant, serve_training


def blank_model(labels, partners, earlier=None, **settings):
    options, classes = TrainOptions(**settings), len(np.unique(labels))
    objective = options.objective or ("logistic" if classes == 2 else "squared")
    names = [str(n) for n in range(classes)] if objective in ("logistic", "softmax") else None
    task = Task(objective=objective, classes=names)
    return new_model("run", options, task, [f"p{n}" for n in range(partners)], earlier)


def train_federated(model, tables, labels, shares=None, monotone=None, validation=None, **hooks):
    """`tables` are the initiator's, then each participant's. Returns the fit and their shares.

    `validation` is (tables, labels). `monotone` is every participant's constraints.
    """
    held_tables, held_labels = validation or ([None] * len(tables), None)
    shares = shares or [Share(run=model.run) for _ in tables[1:]]

    def initiator(channels):
        held = Examples(held_tables[0], held_labels) if validation else None
        return train(model, Examples(tables[0], labels), channels, Cache(), held, **hooks)

    def participant(number, channel):
        def save(share):
            shares[number] = share.model_copy(update={"trees": [*share.trees]})

        table, held, grant = (
            tables[number + 1],
            held_tables[number + 1],
            Grant(monotone=monotone or {}),
        )
        serve_training(channel, table, shares[number], grant, Cache(), save, held)

    fit, *_ = run_star(initiator, [partial(participant, n) for n in range(len(shares))])
    return fit, shares


def score_federated(model, shares, tables):
    def participant(share, table, channel):
        participant_scoring.ScoringSession(channel, share).serve(table)

    roles = [partial(participant, *pair) for pair in zip(shares, tables[1:], strict=True)]
    return run_star(lambda ends: scoring.ScoringSession(model, ends).scores(tables[0]), roles)[0]


def train_twin(model, tables, labels, monotone=None, validation=None):
    """Returns the fit, and the rules of each participant."""
    held_tables, held_labels = validation or ([None] * len(tables), None)
    twins = [Twin(t, monotone or {}, h) for t, h in zip(tables[1:], held_tables[1:], strict=True)]
    held = Examples(held_tables[0], held_labels) if validation else None
    fit = train(model, Examples(tables[0], labels), twins, Cache(), held)
    return fit, [twin.trees for twin in twins]


def score_twin(model, rules, tables):
    rules = [[tree.own_rules() for tree in model.trees], *rules]
    owners = [LocalSides(OwnSplits(r), table) for r, table in zip(rules, tables, strict=True)]
    margins = scoring.starting_margins(model, tables[0])
    scoring.Forest(model.trees, model.depth).add_to(margins, owners)
    return objective_for(model.task, model.options).scores(margins)
