"""The initiator's jobs, from submission until a thread takes them. The queue is the store."""

import secrets
import threading
import time
from contextlib import suppress
from typing import Any

from veilboost_common.errors import InputError, PolicyRefusal
from veilboost_common.node import metrics
from veilboost_common.node.capacity import Capacity, planned_bytes
from veilboost_common.node.failures import Cancelled
from veilboost_common.node.logs import log
from veilboost_common.node.records import Job, Partner, to_fields
from veilboost_common.node.shelf import Shelf
from veilboost_common.node.state import Node, resource
from veilboost_common.node.validation import validated
from veilboost_initiator.node.attempts import Stopping, run_to_end
from veilboost_initiator.node.kinds import KINDS
from veilboost_initiator.node.run import Plan, Run

_STOP_SECONDS = 3.0
_DAY_SECONDS = 86_400


class Queue:
    def __init__(self, node: Node) -> None:
        self._node, self._jobs = node, node.jobs
        self._capacity = Capacity(node.settings)
        self._lock = threading.Condition()
        self._runs: dict[str, Run] = {}
        self._stopping = False

    def start(self) -> None:
        with self._lock:
            for job in self._jobs.unfinished():
                self._jobs.update(job.id, state="queued")
            self._dispatch()

    def stop(self) -> None:
        with self._lock:
            self._stopping = True
            for run in self._runs.values():
                run.interrupt(Stopping())
            # A job that is deep in a kernel is left behind: it has its checkpoint.
            self._lock.wait_for(lambda: not self._runs, _STOP_SECONDS)

    def submit(
        self,
        kind: str,
        dataset: str,
        partners: list[Partner],
        parameters: dict[str, Any],
        request_id: str,
    ) -> Job:
        if kind not in KINDS:
            raise InputError(f"there is no kind of job {kind[:100]!r}; use {', '.join(KINDS)}")
        job = Job(
            id=secrets.token_hex(8),
            kind=kind,
            dataset=dataset,
            partners=partners,
            parameters=to_fields(validated(KINDS[kind].parameters, parameters)),
        )
        with self._lock:
            if earlier := self._jobs.of_request(request_id):
                if not _same_request(earlier, job):
                    raise InputError(f"the request id was used for another job, {earlier.id}")
                return earlier
            plan, memo = self._plan(job)
            if earlier := self._earlier_maker(job, plan, memo):
                return self.resume(earlier.id)
            self._jobs.add(job, memo, request_id, plan.product and resource(*plan.product))
            log.info("job submitted", extra={"job": job.id, "kind": kind})
            self._dispatch()
            return job

    def resume(self, id: str) -> Job:
        """A job that is done or under way is returned as it is."""
        with self._lock:
            # The run that has just ended the job would otherwise take a cancellation of the next.
            self._lock.wait_for(lambda: id not in self._runs or not self._jobs.get(id).ended)
            job = self._jobs.get(id)
            if job.state not in ("failed", "cancelled"):
                return job
            plan, memo = self._plan(job)
            if memo["snapshots"] != self._jobs.memo(id)["snapshots"]:
                raise InputError(f"job {id} cannot resume: its data set has been replaced")
            latest = plan.product and self._jobs.of_product(resource(*plan.product))
            if latest and latest.id != id:
                raise InputError(f"job {id} cannot resume: job {latest.id} has taken its place")
            self._jobs.remember(id, reached=False)
            job = self._jobs.update(id, state="queued", error="", exit_status=0)
            self._dispatch()
            return job

    def cancel(self, id: str) -> bool:
        """Whether the job was unfinished, and so will end soon."""
        with self._lock:
            if self._jobs.get(id).ended:
                return False
            if id in self._runs:
                self._runs[id].interrupt(Cancelled("cancelled by the operator"))
            else:
                self._jobs.update(id, state="cancelled", error="cancelled", exit_status=1)
                self._dispatch()
            return True

    def _plan(self, job: Job) -> tuple[Plan, dict[str, Any]]:
        node, kind = self._node, KINDS[job.kind]
        names = [node.home.partner(partner.name).name for partner in job.partners]
        if len(set(names)) < len(names):
            raise InputError("--with names a partner twice")
        snapshot = node.datasets.open(job.dataset)
        plan = kind.plan(node, job, kind.parameters.model_validate(job.parameters))
        datasets = [job.dataset, *plan.datasets]
        features = min(len(snapshot.features), plan.features)
        size = planned_bytes(node.settings, snapshot.rows, 0, features)
        try:
            self._capacity.check(size)
        except PolicyRefusal as refusal:
            raise InputError(f"{refusal} in this node's node.toml") from None
        uses = [*plan.uses, *(resource("data set", name) for name in datasets)]
        uses += [resource(*plan.product)] if plan.product else []
        snapshots = [node.datasets.token(name) for name in datasets]
        return plan, {"uses": uses, "snapshots": snapshots, "memory": size}

    def _earlier_maker(self, job: Job, plan: Plan, memo: dict[str, Any]) -> Job | None:
        """The job that already makes, or has made, the same product in the same way."""
        if plan.product is None:
            return None
        kind, name = plan.product
        earlier = self._jobs.of_product(resource(kind, name))
        stored = Shelf(self._node.store, kind).find(name)
        if earlier and _same_request(earlier, job):
            same_rows = self._jobs.memo(earlier.id)["snapshots"] == memo["snapshots"]
            has_work = stored is not None and stored.job == earlier.id and not plan.replace
            if same_rows and (has_work or not earlier.ended):
                return earlier
        if stored and stored.complete and not plan.replace:
            raise InputError(
                f"the {kind} {name} exists, from other data or settings; "
                "choose another name, or add --replace"
            )
        self._node.check_unused(kind, name)
        return None

    def _dispatch(self) -> None:
        """In order of submission, so that a large job is not starved by small ones."""
        waiting = [job for job in self._jobs.unfinished() if job.id not in self._runs]
        while waiting and not self._stopping:
            job = waiting[0]
            if not self._capacity.take(job.id, self._jobs.memo(job.id)["memory"]):
                break
            self._jobs.update(job.id, state="running", error="")
            run = self._runs[job.id] = Run(self._node, waiting.pop(0))
            threading.Thread(target=self._work, args=(run,), name="job", daemon=True).start()
        metrics.JOBS_QUEUED.set(len(waiting))

    def _work(self, run: Run) -> None:
        try:
            self._expire_outputs()
            run_to_end(run)
        finally:
            with self._lock:
                del self._runs[run.job.id]
                self._capacity.release(run.job.id)
                self._lock.notify_all()
                self._dispatch()

    def _expire_outputs(self) -> None:
        oldest = time.time() - self._node.settings.output_days * _DAY_SECONDS
        # Drafts expire too: a node that is killed while writing one leaves it behind.
        for path in self._node.home.directory("outputs").iterdir():
            with suppress(FileNotFoundError):  # another job has just renamed or expired it
                if path.stat().st_mtime < oldest:
                    path.unlink()


def _same_request(one: Job, other: Job) -> bool:
    def request(job: Job) -> tuple[Any, ...]:
        return job.kind, job.dataset, job.partners, job.parameters | {"replace": None}

    return request(one) == request(other)
