"""Holds a training job at a point of its traffic, so that a fault lands there at any speed."""

import threading
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import dataclass

import polars as pl

from nodes import tables
from proxy import Proxy
from veilboost_common.node.state import Node
from veilboost_initiator.model import Model
from veilboost_participant.share import Share

_SMALL = {"trees": 4, "depth": 2, "bins": 8, "learning_rate": 0.5, "subsample": 0.8}
# The label and options of each job. With classes a participant stores trees ahead of the
# initiator's round, and early stopping takes stored trees back.
RECIPES = {
    "plain": ("bad", _SMALL),
    "classes": ("grade", _SMALL | {"trees": 2}),
    "stopping": (
        "bad",
        _SMALL
        | {"trees": 30, "learning_rate": 1, "validation_fraction": 0.2, "early_stopping_rounds": 2},
    ),
}
PHASES = ("align", "hint", "trees", "checkpoint", "finishing")
_STEPS = ("matching", "preparing", "tree")  # the first word of a job's step in the first three
_PIECES_A_ROUND = 60  # roughly


@dataclass(frozen=True)
class Point:
    phase: str
    share: float  # of the way through the phase
    recipe: str = "plain"


class Trial:
    """One training job, on data sets of its own, so that nothing is cached."""

    def __init__(self, bank, telco, name, recipe):
        self.bank, self.telco, self.name, self.partners = bank, telco, name, {"telco": name}
        label, self._options = RECIPES[recipe]
        own, theirs = tables()
        if label == "grade":
            own = own.with_columns(grade=pl.col("bad") + (pl.col("income") > 0)).drop("bad")
        bank.add_dataset(name, own, id="id", label=label)
        telco.add_dataset(name, theirs, id="key", allow=bank.name, replace=True)

    def submit(self):
        parameters = {"model": self.name, "options": self._options}
        self.id = self.bank.submit("train", self.name, self.partners, parameters).id
        return self

    def finish(self):
        """Waits for the job, and notes all that another run must equal."""
        self.job = self.bank.wait(self.id)
        assert self.telco.model(self.id).complete
        model, share = _stored(self.bank, self.id, Model), _stored(self.telco, self.id, Share)
        self.outcome = {
            "trees": [_joined(*pair) for pair in zip(model.trees, share.trees, strict=True)],
            "losses": [(one.train, one.validation) for one in model.rounds],
            "start and end": (model.base, model.stopped),
            "scores": self.bank.predict(self.name, self.name, self.partners).rows(),
        }
        return self

    @contextmanager
    def held_at(self, point, unbroken):
        """Submits the job, and yields its proxy and a function that lets the traffic go on."""
        arrived, released, passed, lock = (
            threading.Event(),
            threading.Event(),
            Counter(),
            threading.Lock(),
        )

        def before_delivery(size):
            with lock:
                if not arrived.is_set() and self._is_at(point, unbroken.job.result, passed, size):
                    arrived.set()
            if arrived.is_set():
                released.wait()

        card = self.telco.home.card
        with Proxy(card.address, before_delivery=before_delivery) as proxy:
            self.bank.home.trust(card.model_copy(update={"address": proxy.address}))
            try:
                with lock:
                    self.submit()
                while not arrived.wait(0.2):
                    assert not self.bank.job(self.id).ended, self.bank.job(self.id)
                yield proxy, released.set
            finally:
                arrived.set()
                released.set()
                self.bank.home.trust(card)

    def _is_at(self, point, unbroken, passed, size):
        job = self.bank.job(self.id)
        step = job.step.partition(" ")[0]
        if step == "finishing":
            # Either the last request, or the participant's word that it has stored its share.
            late = point.phase == "finishing" and point.share >= 0.5
            return not late or self.telco.job(self.id).state == "done"
        if step not in _STEPS or point.phase == "finishing":
            return False
        if point.phase == "checkpoint":
            # The participant has stored this tree, and the initiator has not heard so.
            return self.telco.job(self.id).done > point.share * (unbroken["trees"] - 1)
        # Bytes measure the first two phases. Trees are many small pieces, so those are counted.
        place = _STEPS.index(step), job.done
        passed[place] += 1 if step == "tree" else size
        if point.phase == "trees":
            rounds, rest = divmod(point.share * unbroken["rounds"], 1)
            goal = 2, rounds, rest * _PIECES_A_ROUND
        else:
            at = PHASES.index(point.phase)
            goal = at, 0, point.share * unbroken["bytes"][("align", "prepare")[at]]
        return (*place, passed[place]) >= goal


def _stored(node, job, body):
    state = Node(node.home)
    with closing(state.store):
        assert [tuple(row) for row in state.store.execute("PRAGMA integrity_check")] == [("ok",)]
        return state.models.load(job, body)


def _joined(tree, theirs, number=1):
    """Both shares of a tree as one, without the sides that a participant swaps at random."""
    node = next(node for node in tree.nodes if node.number == number)
    rule = node.rule or theirs.get(number)
    children = [_joined(tree, theirs, child) for child in node.children]
    if rule and rule.swapped:
        children.reverse()
    fields = node.model_dump(exclude={"number", "rule"})
    return fields, rule and rule.model_dump(exclude={"swapped"}), children
