"""Reads a label column as a task, and checks it against the options."""

import numpy as np

from veilboost_common.arrays import Floats, Integers
from veilboost_common.datasets.snapshot import Snapshot
from veilboost_common.errors import InputError
from veilboost_common.training_options import (
    MAX_CLASSES,
    MULTIWAY_LEARNERS,
    ObjectiveName,
    TrainOptions,
)
from veilboost_initiator.model import Task

_MOST_NUMBERED_CLASSES = 10  # more whole numbers than this are a quantity, unless told otherwise


def choose_task(snapshot: Snapshot, options: TrainOptions) -> Task:
    """Needs no partner, so a label that cannot work is refused before the job starts."""
    label = snapshot.info.label
    if label is None:
        raise InputError("this data set has no label: add it again with --label")
    is_whole = not label.numeric or not (snapshot.label_numbers() % 1).any()
    classes = list(snapshot.label_classes().levels) if is_whole else []
    if len(classes) == 1:
        raise InputError(
            f"the label {label.name!r} has only one value, so there is nothing to learn"
        )
    objective = options.objective or _usual_objective(len(classes), label.numeric, options)
    if objective not in ("logistic", "softmax"):
        task = Task(objective=objective)
        read_labels(snapshot, np.arange(snapshot.rows), task)
        return task
    asker, remedy = f"the {objective} objective", "--objective squared"
    if options.learner in MULTIWAY_LEARNERS and options.objective is None:
        asker, remedy = f"--learner {options.learner}", "--learner cart"
    if not is_whole:
        raise InputError(
            f"the label {label.name!r} holds fractions, and {asker} needs classes. "
            f"Use {remedy} to predict a quantity."
        )
    if len(classes) > (2 if objective == "logistic" else MAX_CLASSES):
        most = "two" if objective == "logistic" else f"at most {MAX_CLASSES}"
        raise InputError(
            f"the label {label.name!r} has {len(classes):,} values, such as {classes[:4]}, "
            f"and {asker} needs {most}"
        )
    if len(classes) == 2:  # softmax over two classes is the logistic model
        return Task(
            objective="logistic", classes=sorted(classes, key=lambda c: c == label.positive)
        )
    return Task(objective="softmax", classes=classes)


def _usual_objective(classes: int, numeric: bool, options: TrainOptions) -> ObjectiveName:
    if classes == 2:
        return "logistic"
    counts_classes = options.learner in MULTIWAY_LEARNERS
    if counts_classes or not numeric or 2 < classes <= _MOST_NUMBERED_CLASSES:
        return "softmax"
    return "squared"


def read_labels(snapshot: Snapshot, rows: Integers, task: Task) -> Floats:
    """The quantities of these rows, or their places in the task's classes."""
    if task.classes is None:
        values = snapshot.label_numbers()[rows]
        if not np.isfinite(values).all():
            raise InputError("the label holds an infinite value")
        if task.objective in ("poisson", "tweedie") and (values < 0).any():
            raise InputError(f"the label has negative values, which {task.objective} cannot fit")
        return values
    codes, levels = snapshot.label_classes()
    place = {name: number for number, name in enumerate(task.classes)}
    values = np.array([place.get(level, -1) for level in levels], np.float64)[codes[rows]]
    if (values < 0).any():
        stray = levels[codes[rows][values.argmin()]]
        raise InputError(f"the label {stray!r} is not one of the model's classes, {task.classes}")
    return values
