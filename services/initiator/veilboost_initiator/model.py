"""The initiator's share of a model: every tree's shape and leaves, and its own splits."""

from typing import Literal

from pydantic import BaseModel

from veilboost_common.data.rules import Rule, TreeRules
from veilboost_common.training_options import ObjectiveName, TrainOptions

INITIATOR = 0  # as the owner of a split; participants count from 1


class Task(BaseModel):
    """What the label means."""

    objective: ObjectiveName
    classes: list[str] | None = None  # of two, the second is the positive one

    @property
    def outputs(self) -> int:
        return len(self.classes or ()) if self.objective == "softmax" else 1


class Node(BaseModel):
    number: int  # the root is 1, and t has children 2t and 2t + 1
    value: float  # what a row that ended here would add to its margin
    rows: int  # of those drawn for the tree
    cover: float  # their hessian sum
    # The rest is for splits.
    owner: int | None = None
    gain: float = 0
    feature: str = ""  # a partner's is empty unless it releases a name or alias
    rule: Rule | None = None  # only ever the initiator's own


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
    depth: int  # the most levels that any tree was allowed
    base: list[float] = []  # each output's margin before the first tree
    inherited_rounds: int = 0  # from the model that this one continues
    rounds: list[Round] = []
    stopped: Literal["trees", "tolerance", "early stopping"] | None = None  # None is unfinished

    @property
    def trees(self) -> list[Tree]:
        return [tree for finished in self.rounds for tree in finished.trees]

    @property
    def most_trees(self) -> int:
        return (self.inherited_rounds + self.planned_rounds) * self.task.outputs

    @property
    def planned_rounds(self) -> int:
        return self.options.trees if self.options.learner in ("boost", "forest") else 1
