"""Joins every owner's splits into one model in XGBoost's JSON format."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from veilboost_common.data.rules import Rule, TreeRules
from veilboost_common.data.table import Kind
from veilboost_common.errors import InputError
from veilboost_initiator.model import Model, Tree

OTHER = "(other)"  # stands for every category that no split names
_LOWEST = float(np.finfo(np.float32).min)
_NO_PARENT = 2**31 - 1


class Owner(NamedTuple):
    name: str
    features: Mapping[str, Kind]
    trees: Sequence[TreeRules]


@dataclass
class Input:
    """One column of the matrix that the exported model takes."""

    position: int
    name: str
    party: str
    column: str
    kind: Kind
    codes: dict[str, int] = field(default_factory=dict)


def check_expressible(model: Model) -> None:
    if model.is_multiway:
        raise InputError(
            f"XGBoost cannot express this {model.options.learner} model: its splits have more "
            "than two branches. Train with --learner cart to export a single tree."
        )
    if model.options.learner == "forest" and model.task.outputs > 1:
        raise InputError(
            "XGBoost cannot express a forest of more than two classes, whose scores are rescaled "
            "to add up to one. Train with --learner boost or cart to export."
        )


def to_xgboost(model: Model, owners: Sequence[Owner]) -> dict[str, Any]:
    """`owners` are the initiator, then the model's partners in order."""
    check_expressible(model)
    inputs, trees, outputs = _inputs(owners), list[dict[str, Any]](), []
    for index, tree in enumerate(model.trees):
        splits = {
            number: (rule, inputs[place, rule.feature])
            for place, owner in enumerate(owners)
            for number, rule in owner.trees[index].items()
        }
        # A tree whose leaves hold class shares becomes one tree for each class.
        for output in range(model.task.outputs) if model.counts_classes else [tree.output]:
            trees.append({"id": len(trees), **_tree(tree, output, splits, len(inputs))})
            outputs.append(output)
    columns, objective = list(inputs.values()), _objective(model)
    is_softmax = objective["name"] == "multi:softprob"
    described = [
        {"name": one.name, "party": one.party, "column": one.column, "kind": one.kind}
        | ({"categories": [*one.codes]} if one.codes else {})
        for one in columns
    ]
    about = {"version": 1, "run": model.run, "classes": model.task.classes, "inputs": described}
    learner = {
        "attributes": {"veilboost": json.dumps(about | {"base_margin": model.options.base_margin})},
        "feature_names": [one.name for one in columns],
        "feature_types": ["c" if one.codes else "float" for one in columns],
        "gradient_booster": {
            "name": "gbtree",
            "model": {
                "cats": _encodings(columns),
                "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
                "iteration_indptr": list(range(0, len(trees) + 1, model.task.outputs)),
                "tree_info": outputs,
                "trees": trees,
            },
        },
        "learner_model_param": {
            "base_score": json.dumps(_base_score(model), separators=(",", ":")),
            "boost_from_average": "0",
            "num_class": str(model.task.outputs * is_softmax),
            "num_feature": str(len(columns)),
            "num_target": str(1 if is_softmax else model.task.outputs),
        },
        "objective": objective,
    }
    return {"learner": learner, "version": [3, 1, 0]}


def _inputs(owners: Sequence[Owner]) -> dict[tuple[int, str], Input]:
    """By owner and column. A name that several parties have becomes PARTY:COLUMN."""
    counts = Counter(column for owner in owners for column in owner.features)
    inputs: dict[tuple[int, str], Input] = {}
    taken = set()
    for place, owner in enumerate(owners):
        named: dict[str, set[str]] = {column: set() for column in owner.features}
        for rule in (rule for tree in owner.trees for rule in tree.values()):
            if (owner.features.get(rule.feature) == "category") != (rule.kind == "category"):
                raise InputError(
                    f"{owner.name}'s column {rule.feature!r} is numbers in some trees and "
                    "categories in others, which XGBoost cannot express"
                )
            named[rule.feature].update(rule.categories)
        for column, kind in owner.features.items():
            name = f"{owner.name}:{column}" if counts[column] > 1 else column
            name = re.sub(r"[\[\]<]", "_", name)  # which XGBoost forbids
            while name in taken:
                name += "_"
            taken.add(name)
            inputs[place, column] = one = Input(len(inputs), name, owner.name, column, kind)
            if kind == "category":
                other = OTHER
                while other in named[column]:
                    other += "_"
                one.codes = {c: code for code, c in enumerate([*sorted(named[column]), other])}
    return inputs


def _encodings(columns: list[Input]) -> dict[str, Any]:
    """With these, XGBoost matches a data frame's categories by name and not by code."""
    encodings, order = [], []
    for one in columns if any(one.codes for one in columns) else []:
        # It keeps, and sorts, a name as signed bytes.
        names = [np.frombuffer(category.encode(), np.int8).tolist() for category in one.codes]
        offsets = np.cumsum([0, *map(len, names)]).tolist() if names else []
        values = [byte for name in names for byte in name]
        encodings.append({"offsets": offsets, "values": values})
        order += sorted(range(len(names)), key=names.__getitem__)
    segments = np.cumsum([0, *(len(one.codes) for one in columns)]).tolist() if encodings else []
    return {"enc": encodings, "feature_segments": segments, "sorted_idx": order}


def _objective(model: Model) -> dict[str, Any]:
    options = model.options
    step = 0.7 if options.max_delta_step is None else options.max_delta_step
    name, group, setting, value = {
        "softmax": ("multi:softprob", "softmax_multiclass", "num_class", model.task.outputs),
        "huber": ("reg:pseudohubererror", "pseudo_huber", "huber_slope", options.huber_slope),
        "poisson": ("count:poisson", "poisson_regression", "max_delta_step", step),
        "tweedie": (
            "reg:tweedie",
            "tweedie_regression",
            "tweedie_variance_power",
            options.tweedie_variance_power,
        ),
        "logistic": ("binary:logistic", "reg_loss", "scale_pos_weight", options.scale_pos_weight),
        "squared": ("reg:squarederror", "reg_loss", "scale_pos_weight", 1),
    }[_linked_objective(model)]
    return {"name": name, f"{group}_param": {setting: str(value)}}


def _linked_objective(model: Model) -> str:
    """The margins of a forest or a single tree are its scores already."""
    return model.task.objective if model.options.learner == "boost" else "squared"


def _base_score(model: Model) -> list[float]:
    link = {"logistic": expit, "poisson": np.exp, "tweedie": np.exp}
    return list(link.get(_linked_objective(model), np.array)(model.base).tolist())


def _tree(
    tree: Tree, output: int, splits: Mapping[int, tuple[Rule, Input]], features: int
) -> dict[str, Any]:
    # XGBoost takes the right child to be the node after the left one.
    nodes, order = {node.number: node for node in tree.nodes}, [(tree.nodes[0], _NO_PARENT)]
    rows, sets = [], {}
    for at, (node, parent) in enumerate(order):  # which grows as it is read
        value = node.shares[output] if node.shares else node.value
        test = _Test(value)
        if node.children:
            rule, column = splits[node.number]
            test = _test(rule, column)
            order += [(nodes[n], at) for n in node.children[:: -1 if test.reverses else 1]]
        if test.right_set:
            sets[at] = test.right_set
        rows.append(
            {
                "base_weights": value,
                "default_left": int(test.missing_left),
                "left_children": len(order) - 2 if node.children else -1,
                "right_children": len(order) - 1 if node.children else -1,
                "loss_changes": float(node.gain),
                "parents": parent,
                "split_conditions": test.condition,
                "split_indices": column.position if node.children else 0,
                "split_type": int(at in sets),
                "sum_hessian": node.cover,
            }
        )
    sizes = [len(codes) for codes in sets.values()]
    shape = {
        "num_deleted": 0,
        "num_feature": features,
        "num_nodes": len(rows),
        "size_leaf_vector": 1,
    }
    return {name: [row[name] for row in rows] for name in rows[0]} | {
        "categories": [code for codes in sets.values() for code in codes],
        "categories_nodes": list(sets),
        "categories_segments": np.cumsum([0, *sizes])[:-1].tolist(),
        "categories_sizes": sizes,
        "tree_param": {name: str(number) for name, number in shape.items()},
    }


class _Test(NamedTuple):
    """In XGBoost, numbers under `condition` go left, and categories in the set go right."""

    condition: float  # or a leaf's value
    right_set: Sequence[int] = ()
    missing_left: bool = False
    reverses: bool = False  # its left child is our second


def _test(rule: Rule, column: Input) -> _Test:
    condition, codes, mirrored = 0.0, [], False
    if rule.categories:
        codes, mirrored = (
            sorted(column.codes[name] for name in rule.categories),
            not rule.others_left,
        )
    elif rule.kind == "category":  # parts the missing values from all others
        codes, mirrored = list(column.codes.values()), rule.others_left
    elif rule.below is None:
        condition, mirrored = _LOWEST, True
    else:
        condition = rule.below
    return _Test(condition, codes, rule.missing_left != mirrored, rule.swapped != mirrored)
