"""The initiator's share of a model: every tree's shape and leaves, and its own splits."""

from typing import Literal

from pydantic import BaseModel

from veilboost_common.data.rules import Rule, TreeRules
from veilboost_common.data.table import Kind
from veilboost_common.training_options import MULTIWAY_LEARNERS, ObjectiveName, TrainOptions

INITIATOR = 0  # as the owner of a split; participants count from 1


class Task(BaseModel):
    """What the label means."""

    objective: ObjectiveName
    classes: list[str] | None = None  # of two, the second is the positive one

    @property
    def outputs(self) -> int:
        return len(self.classes or ()) if self.objective == "softmax" else 1


class Node(BaseModel):
    number: int  # the root is 1; see `children`
    value: float  # what a row that ended here would add to its margin
    rows: int  # of those drawn for the tree
    cover: float  # their hessian sum
    # In a tree grown on class counts, each class's share of the cover. `value` is the last one's.
    shares: tuple[float, ...] = ()
    fraction: float = 0  # how much of a row comes here if the parent's split lacks its value
    # The rest is for splits.
    owner: int | None = None
    gain: float = 0
    feature: str = ""  # a partner's is empty unless it releases a name or alias
    rule: Rule | None = None  # only ever the initiator's own
    # A multiway split's child at each branch from 1, or 0 where rows go no further than this node.
    branches: tuple[int, ...] = ()

    @property
    def children(self) -> list[int]:
        if self.branches:
            return [child for child in self.branches if child]
        return [] if self.owner is None else [2 * self.number, 2 * self.number + 1]


class Tree(BaseModel):
    output: int = 0  # the class whose margin it adds to
    nodes: list[Node]  # by number

    def own_rules(self) -> TreeRules:
        return {node.number: node.rule for node in self.nodes if node.rule}


class Round(BaseModel):
    """A tree for each output, and how well the model did once they were added."""

    trees: list[Tree]
    train: dict[str, float]
    validation: dict[str, float] = {}


class Model(BaseModel):
    version: Literal[1] = 1
    run: str  # the same in every party's share
    options: TrainOptions
    task: Task
    partners: list[str]  # owner 1 is the first
    selection: str = ""  # the job whose selection it was trained on, if any
    features: dict[str, Kind] = {}  # the initiator's, whether or not any split uses them
    depth: int  # the most levels that any tree was allowed
    base: list[float] = []  # each output's margin before the first tree
    inherited_rounds: int = 0  # from the model that this one continues
    rounds: list[Round] = []
    # None while it is unfinished.
    stopped: Literal["trees", "tolerance", "early stopping", "node limit"] | None = None

    @property
    def trees(self) -> list[Tree]:
        return [tree for finished in self.rounds for tree in finished.trees]

    @property
    def is_multiway(self) -> bool:
        return self.options.learner in MULTIWAY_LEARNERS

    @property
    def counts_classes(self) -> bool:
        """Whether it is one tree, grown on class counts, whose leaves hold every class's share."""
        return self.is_multiway or (self.options.learner == "cart" and self.task.outputs > 1)

    @property
    def most_trees(self) -> int:
        each_round = 1 if self.counts_classes else self.task.outputs
        return (self.inherited_rounds + self.planned_rounds) * each_round

    @property
    def planned_rounds(self) -> int:
        return self.options.trees if self.options.learner in ("boost", "forest") else 1
