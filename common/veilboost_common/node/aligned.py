"""Hands a registered data set to the engine."""

from veilboost_common.arrays import Integers
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.data.cache import Cache
from veilboost_common.data.runner import IN_PROCESS, Runner
from veilboost_common.datasets.snapshot import Snapshot


def aligned(
    snapshot: Snapshot,
    rows: Integers,
    selection: tuple[str, ...] | None = None,
    runner: Runner = IN_PROCESS,
) -> AlignedTable:
    return AlignedTable(snapshot, snapshot.info.uid, rows, selection, runner)


def cache_of(snapshot: Snapshot, partner: str = "") -> Cache:
    """Inside the snapshot, so that removing a data set removes what was derived from it.

    A participant keeps one for each partner, or a replaced hint would tell of another's job.
    """
    return Cache(snapshot.directory / (f"cache-{partner}" if partner else "cache"))
