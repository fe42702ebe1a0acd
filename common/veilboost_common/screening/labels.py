"""The label as screening uses it: checked, scored and sampled."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from veilboost_common.arrays import Array, Integers
from veilboost_common.crypto.randomness import Stream, derive_key
from veilboost_common.errors import InputError
from veilboost_common.screening_options import (
    BLIND_SAMPLE_ROWS,
    MAX_SAMPLE_ROWS,
    MIN_EVENTS,
    MIN_ROWS,
    ScreenOptions,
)
from veilboost_common.training_options import MAX_ROWS

# No label score is larger, whatever the label, so that no message's size tells its kind.
LARGEST_SCORE = 16
_LEAST_BALANCED_SAMPLE = 100  # a smaller one would not fit a participant's default budget


@dataclass(frozen=True)
class Label:
    """A binary label's values are 1 for an event and 0 for a control; classes are numbered."""

    kind: Literal["binary", "number", "classes"]
    values: Array

    @property
    def events(self) -> int | None:
        return int(self.values.sum()) if self.kind == "binary" else None

    def take(self, rows: Integers) -> "Label":
        return Label(self.kind, self.values[rows])

    def scores(self) -> Integers:
        """Small integers: the events, or a number's rank in 33 steps."""
        if self.kind == "binary":
            return self.values.astype(np.int64)
        shares = doubled_ranks(self.values) / len(self.values) - 1
        return np.rint(LARGEST_SCORE * shares).astype(np.int64)


def doubled_ranks(values: Array) -> Integers:
    """Twice the mid-ranks counted from 1/2, which makes them whole."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (2 * counts.cumsum() - counts)[level]


def check_label(label: Label, options: ScreenOptions, where: str) -> None:
    """Refuse a label that allows no valid test."""
    if label.kind != "binary" and options.method == "iv":
        raise InputError("--method iv needs a label of two values.")
    if label.kind != "binary" and options.sampling == "case-control":
        raise InputError("--sampling case-control needs a label of two values.")
    if label.kind == "classes" and options.method == "ranks":
        raise InputError("A label of more than two text classes has no ranks. Use --method dcov.")
    _require_enough(label, where)


def rows_to_test(label: Label, options: ScreenOptions) -> Integers:
    """All rows, or the sample of `dcov`."""
    rows = len(label.values)
    if rows > MAX_ROWS:
        raise InputError(f"Screening takes at most {MAX_ROWS:,} common rows; there are {rows:,}.")
    check_label(label, options, "the common rows")
    if options.method != "dcov":
        return np.arange(rows)
    if options.sampling == "blind":
        order = np.argsort(Stream(derive_key("blind sample", options.seed)).words(rows))
        sample = np.sort(order[: options.sample_rows or BLIND_SAMPLE_ROWS])
        advice = " Use --method ranks, a larger --sample-rows or --sampling case-control."
    else:
        sample = _case_control(label, options)
        advice = " Raise --control-rate or --sample-rows."
    _require_enough(label.take(sample), "the sampled rows", advice)
    return sample


def sampling_note(label: Label, options: ScreenOptions, sample: Integers) -> str | None:
    """What a user must know before trusting a selection that was made on a blind sample."""
    if options.sampling != "blind" or len(sample) == len(label.values):
        return None
    held = f"{len(sample):,} of the {len(label.values):,} rows"
    if label.kind == "binary":
        held += f", with {label.take(sample).events:,} of the {label.events:,} events"
    remedy = {
        "binary": "--method ranks tests every row. --sampling case-control keeps the events, but "
        "tells the partner that the other rows are controls.",
        "number": "--method ranks tests every row.",
        "classes": "--method ranks tests every row, given a label of one class against the rest.",
    }
    return f"dcov tested only {held}, so it may miss useful features. {remedy[label.kind]}"


def _case_control(label: Label, options: ScreenOptions) -> Integers:
    # Keyed by the labels: a partner that could draw the controls itself would know the events.
    key = derive_key("case-control sample", options.seed, label.scores().tobytes())
    order = np.argsort(Stream(key).words(len(label.values)))
    events, controls = (order[label.values[order] == value] for value in (1, 0))
    if options.control_rate is None:
        controls = controls[: max(len(events), _LEAST_BALANCED_SAMPLE - len(events))]
    else:
        controls = controls[: round(options.control_rate * len(controls))]
    most, total = options.sample_rows or MAX_SAMPLE_ROWS, len(events) + len(controls)
    if total > most:
        # Controls give way first. Events do only when they alone would fill over half the sample.
        events = events[: max(most // 2, most - len(controls))]
        controls = controls[: most - len(events)]
    return np.sort(np.concatenate([events, controls]))


def _require_enough(label: Label, where: str, advice: str = "") -> None:
    rows = len(label.values)
    if rows < MIN_ROWS:
        raise InputError(
            f"Too few rows for a valid test: {where} number {rows}, and screening needs "
            f"{MIN_ROWS}.{advice}"
        )
    rare = rows - int(np.unique(label.values, return_counts=True)[1].max())
    if rare < MIN_EVENTS:
        raise InputError(
            f"Too few events for a valid test: among {where}, only {rare} of {rows:,} differ from "
            f"the label's commonest value, and screening needs {MIN_EVENTS}.{advice}"
        )
