"""What a worker receives and runs."""

from collections.abc import Callable, Iterator
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dask.sizeof import sizeof
from distributed import get_worker

from veilboost_common.cluster.connection import check_encrypted
from veilboost_common.data.binned import BinnedTable
from veilboost_common.data.table import Table
from veilboost_common.datasets.snapshot import Snapshot
from veilboost_common.errors import InputError, VeilboostError

_VERSION = version("veilboost")

# Dask spills to disk, and decides what to move, by this figure.
sizeof.register(BinnedTable, lambda shard: shard.planes.nbytes)


class Call:
    """Opaque to Dask, which would otherwise print the arguments of a failed task in its logs."""

    def __init__(self, work: Callable[..., Any], constants: list[Any], gaps: list[int]) -> None:
        self.work, self.constants, self.gaps, self.version = work, constants, gaps, _VERSION


def perform(call: Call, *inputs: Any) -> Any:
    """`inputs` are the results of other tasks, and fill the call's gaps."""
    worker = get_worker().address
    check_encrypted(worker)  # it may have joined since the node looked
    if call.version != _VERSION:
        raise VeilboostError(
            f"the worker {worker} has Veilboost {_VERSION}, and the node {call.version}"
        )
    filled = dict(zip(call.gaps, inputs, strict=True))
    result = call.work(*(filled.get(at, one) for at, one in enumerate(call.constants)))
    if type(result) is tuple:
        return tuple(list(part) if isinstance(part, Iterator) else part for part in result)
    return result


def identity(value: Any) -> Any:
    return value


class SharedSnapshot:
    """A `Table` that travels as its path, and is opened by the worker that reads it."""

    def __init__(self, directory: Path, uid: str) -> None:
        self._directory, self._uid = directory, uid

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedSnapshot, (self._directory, self._uid)

    def __getattr__(self, name: str) -> Any:
        # Dask probes for other attributes, on the scheduler too.
        if name.startswith("_") or name not in vars(Table):
            raise AttributeError(name)
        return getattr(self._snapshot, name)

    @cached_property
    def _snapshot(self) -> Snapshot:
        try:
            snapshot = Snapshot(self._directory)
            if snapshot.info.uid != self._uid:
                raise InputError(f"{self._directory} holds another data set.")
        except InputError as error:
            raise VeilboostError(
                "a worker of the cluster cannot read the data set. Each needs the node's "
                f"datasets directory at the same path. {error}"
            ) from None
        return snapshot
