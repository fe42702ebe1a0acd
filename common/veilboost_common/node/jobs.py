"""The records of a node's jobs, for those who change them and those who watch."""

import json
import logging
import threading
from collections.abc import Callable, Iterator
from typing import Any, get_args

from veilboost_common.errors import InputError, VeilboostError
from veilboost_common.node.records import ENDED, Job, JobState, now
from veilboost_common.node.store import Store

_log = logging.getLogger("veilboost")
_WATCHER_CHECK_SECONDS = 1.0


class Jobs:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._changed = threading.Condition()
        # Records that are newer than the store's: progress, which is not worth a write, and any
        # change that a full disk refused, since the operator must still learn of that.
        self._unsaved: dict[str, Job] = {}

    def add(
        self, job: Job, memo: dict[str, Any], request_id: str = "", product: str | None = None
    ) -> Job:
        """`memo` is what the node needs to resume the job; `product` is what it will store."""
        self._store.execute(
            "INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?)",
            job.id,
            job.state,
            job.model_dump_json(),
            request_id or None,
            product,
            json.dumps(memo),
        )
        return job

    def find(self, id: str) -> Job | None:
        return self._unsaved.get(id) or self._newest("id", id)

    def get(self, id: str) -> Job:
        job = self.find(id)
        if job is None:
            raise InputError(f"there is no job {id[:100]!r}; `veilboost jobs` lists them")
        return job

    def of_request(self, request_id: str) -> Job | None:
        return self._newest("request_id", request_id)

    def of_product(self, product: str) -> Job | None:
        return self._newest("product", product)

    def newest(self, limit: int = 0) -> list[Job]:
        return self._select("1 ORDER BY rowid DESC LIMIT ?", limit or -1)

    def unfinished(self) -> list[Job]:
        # A full disk may have kept the store from learning that an ended job was resumed.
        stored = self._select(
            "state IN (?, ?, ?) OR id IN (SELECT value FROM json_each(?)) ORDER BY rowid",
            *(state for state in get_args(JobState) if state not in ENDED),
            json.dumps(list(self._unsaved)),
        )
        return [job for job in stored if not job.ended]

    def memo(self, id: str) -> dict[str, Any]:
        return dict(json.loads(self._store.execute("SELECT memo FROM jobs WHERE id = ?", id)[0][0]))

    def remember(self, id: str, **notes: Any) -> None:
        with self._store.transaction():
            memo = json.dumps(self.memo(id) | notes)
            self._store.execute("UPDATE jobs SET memo = ? WHERE id = ?", memo, id)

    def progress(self, id: str, step: str, done: int = 0, total: int = 0) -> None:
        with self._changed:
            self._change(id, {"step": step, "done": done, "total": total})

    def update(self, id: str, **changes: Any) -> Job:
        with self._changed:
            job = self._change(id, changes)
            try:
                self._store.execute(
                    "UPDATE jobs SET state = ?, record = ? WHERE id = ?",
                    job.state,
                    job.model_dump_json(),
                    id,
                )
                del self._unsaved[id]
            except VeilboostError as error:
                _log.error(str(error), extra={"job": id})
            return job

    def watch(self, id: str, wanted: Callable[[], bool] = lambda: True) -> Iterator[Job]:
        """The job now and after changes, until it ends. A slow reader skips to the latest."""
        seen = None
        while wanted() and not (seen and seen.ended):
            with self._changed:
                if self.get(id) == seen:
                    self._changed.wait(_WATCHER_CHECK_SECONDS)
                job = self.get(id)
            if job != seen:
                yield (seen := job)

    def _change(self, id: str, changes: dict[str, Any]) -> Job:
        job = self._unsaved[id] = self.get(id).model_copy(update={**changes, "updated": now()})
        self._changed.notify_all()
        return job

    def _newest(self, column: str, value: str) -> Job | None:
        return next(iter(self._select(f"{column} = ? ORDER BY rowid DESC LIMIT 1", value)), None)

    def _select(self, condition: str, *values: Any) -> list[Job]:
        rows = self._store.execute(f"SELECT id, record FROM jobs WHERE {condition}", *values)
        return [self._unsaved.get(id) or Job.model_validate_json(record) for id, record in rows]
