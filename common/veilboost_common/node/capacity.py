"""The limits on how many jobs run at once and on the memory that they may plan on."""

import threading

import psutil

from veilboost_common.errors import PolicyRefusal
from veilboost_common.node.settings import NodeSettings
from veilboost_common.training_options import MAX_PARTNER_FEATURES

_GB = 1e9


def planned_bytes(settings: NodeSettings, ids: int, partner_ids: int, features: int) -> int:
    """An estimate of what a job adds to the node's memory at its peak."""
    alignment = 400 * (ids + partner_ids)
    cells = 0 if settings.cluster_scheduler else 4 * min(ids, partner_ids or ids) * features
    hint = 500_000 * min(features, MAX_PARTNER_FEATURES)
    return 200_000_000 + alignment + cells + hint


class Capacity:
    def __init__(self, settings: NodeSettings) -> None:
        self._max_jobs = settings.max_jobs
        self._limit = settings.memory_limit_gb * _GB or 0.8 * psutil.virtual_memory().total
        self._lock = threading.Lock()
        self._planned: dict[str, int] = {}

    def check(self, size: int) -> None:
        """The figure stays out of the message, which may go to a partner: it tells our size."""
        if size > self._limit:
            raise PolicyRefusal("the job would need more memory than memory_limit_gb allows")

    def take(self, job: str, size: int) -> bool:
        """False if the job must wait for others. A job that is alone never waits."""
        with self._lock:
            fits = not self._planned or sum(self._planned.values()) + size <= self._limit
            if fits and len(self._planned) < self._max_jobs:
                self._planned[job] = size
                return True
            return False

    def release(self, job: str) -> None:
        with self._lock:
            self._planned.pop(job, None)
