"""Runs one job's work as Dask tasks, each of which the scheduler can repeat if a worker dies."""

import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError

from veilboost_common.cluster.connection import POLL_SECONDS, Cluster
from veilboost_common.cluster.tasks import Call, SharedSnapshot, identity, perform
from veilboost_common.data.runner import IN_PROCESS, Result, Runner
from veilboost_common.errors import VeilboostError

_CALLS_A_WORKER = 3  # submitted ahead; results wait on the workers until they are taken


class ClusterRunner(Runner):
    """Connects when first used, so that a job with no such work does not need the cluster.

    Workers drop a result when the last reference to its stand-in goes, or the runner closes.
    """

    is_remote = True

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._connection = cluster, ExitStack()

    @property
    def workers(self) -> int:
        return len(self._addresses)

    def close(self) -> None:
        self._connection.close()

    def keep(self, work: Callable[..., Any], *arguments: Any, place: int | None = None) -> Future:
        addresses = self._addresses  # this checks the workers before any data leaves
        inputs = {at: one for at, one in enumerate(arguments) if isinstance(one, Future)}
        constants = [None if at in inputs else one for at, one in enumerate(arguments)]
        with self._explaining():
            if self._client.status != "running" or any(f.cancelled() for f in inputs.values()):
                raise CancelledError
            return self._client.submit(
                perform,
                Call(work, constants, list(inputs)),
                *inputs.values(),
                key=f"{work.__name__.lstrip('_')}-{secrets.token_hex(16)}",
                # Only a preference, so that the others take over from a worker that has died.
                workers=None if place is None else [addresses[place % len(addresses)]],
                allow_other_workers=place is not None,
            )

    def share(self, value: Any) -> Future:
        # Not `scatter`: what is scattered cannot be rebuilt.
        return self.keep(identity, value)

    def share_table(self, table: Any) -> Future:
        source = SharedSnapshot(table.source.directory, table.source_id)
        return self.share(replace(table, source=source, runner=IN_PROCESS))

    def call(self, work: Callable[..., Result], *arguments: Any) -> Result:
        return self._result(self.keep(work, *arguments))

    def map(self, work: Callable[..., Result], calls: Iterable[tuple]) -> Iterator[Result]:
        pending: deque[Future] = deque()
        for place, arguments in enumerate(calls):
            pending.append(self.keep(work, *arguments, place=place))
            if len(pending) == _CALLS_A_WORKER * self.workers:
                yield self._result(pending.popleft())
        while pending:
            yield self._result(pending.popleft())

    @cached_property
    def _client(self) -> Client:
        client = self._cluster.connect()
        self._connection.callback(client.close)
        return client

    @cached_property
    def _addresses(self) -> list[str]:
        """Fixed for the job, so that a place keeps meaning the worker that has its shard."""
        with self._explaining():
            return self._cluster.workers(self._client)

    def _result(self, future: Future) -> Any:
        with self._explaining():
            while True:
                with suppress(TimeoutError):
                    # `result` with a timeout would also cut short the fetching of a large one.
                    future.exception(timeout=POLL_SECONDS)
                    break
                self._cluster.workers(self._client)
            return future.result()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker:
            raise VeilboostError(
                "one task has ended several of the cluster's workers; they may lack memory"
            ) from None
        except (CancelledError, CommClosedError):
            raise VeilboostError(
                f"lost the cluster's scheduler at {self._cluster.address}"
            ) from None
