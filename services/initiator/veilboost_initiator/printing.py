"""A tree as text. It shows only what the initiator holds, so a partner's split is a handle."""

from collections.abc import Iterator

import numpy as np

from veilboost_common.errors import InputError
from veilboost_initiator.model import Model, Node
from veilboost_initiator.reasons import feature_label
from veilboost_initiator.report.rules import describe_children


def print_tree(model: Model, index: int) -> str:
    """Trees count from 0, as in XGBoost."""
    trees = model.trees
    if not 0 <= index < len(trees):
        raise InputError(f"the model has no tree {index}: its trees are 0 to {len(trees) - 1}")
    nodes, classes = {node.number: node for node in trees[index].nodes}, model.task.classes

    def lines(split: Node, indent: str) -> Iterator[str]:
        handle = "" if split.rule else f" [split {index}.{split.number}]"
        for number, way in describe_children(split).items():
            child = nodes[number]
            condition = f"{feature_label(model, split)}{handle} {way}".replace("\n", "\\n")
            yield f"{indent}{condition}{'' if child.children else ': ' + _outcome(model, child)}"
            if child.children:
                yield from lines(child, indent + "|   ")
        if 0 in split.branches:
            yield f"{indent}any other branch: {_outcome(model, split, rows=False)}"

    heading = f"Tree {index} of the {model.options.learner} model"
    if classes and len(model.rounds[0].trees) > 1:
        heading += f", for the class {classes[trees[index].output]}"
    body = lines(nodes[1], "") if nodes[1].children else [_outcome(model, nodes[1])]
    text = "\n".join([f"{heading}, from {nodes[1].rows:,} rows", *body])
    return text + "\n† and missing values" * ("†" in text)


def _outcome(model: Model, node: Node, *, rows: bool = True) -> str:
    """A single tree predicts; one of many adds to the margin."""
    classes, count = model.task.classes, [f"{node.rows:,} row{'s' * (node.rows != 1)}"] * rows
    if model.options.learner in ("boost", "forest"):
        return f"{node.value:+.6g} ({count[0]})"
    value = node.value + model.base[0]
    if not classes:
        return f"{value:.6g} ({count[0]})"
    shares = node.shares or (1 - value, value)
    best = int(np.argmax(shares))
    return f"{classes[best]} ({', '.join([f'{shares[best]:.0%}', *count])})"
