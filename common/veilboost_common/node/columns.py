"""A data set to score must have training's columns, and read the same cells as missing."""

from collections.abc import Iterable

from veilboost_common.datasets import cells
from veilboost_common.datasets.snapshot import Snapshot
from veilboost_common.errors import InputError


def check_columns(snapshot: Snapshot, names: Iterable[str], missing: Iterable[str]) -> None:
    """`missing` is what `--missing` named in training. Scored as a number, -999 would be wrong."""
    columns = [snapshot.resolve(name) for name in names]
    named = set(map(cells.sentinel, snapshot.info.missing))
    for text in missing:
        if (sentinel := cells.sentinel(text)) in named:
            continue
        for column in columns:
            if snapshot.features.get(column) == "number":
                found = (snapshot.numbers(column) == cells.plain_value(sentinel)).any()
            else:
                found = sentinel in map(cells.sentinel, snapshot.spellings(column).levels)
            if found:
                raise InputError(
                    f"the column {column!r} holds {text!r}, which meant missing in training; "
                    f"add the data set again with --missing={text}"
                )
