"""Runs one job to its end, trying again for as long as a lost partner may come back."""

import time
from contextlib import closing
from typing import Any

from veilboost_common.errors import PartnerUnreachable, ProtocolError, VeilboostError
from veilboost_common.node import metrics
from veilboost_common.node.failures import Busy, Cancelled, NotTrusted, explained
from veilboost_common.node.logs import log, loggable
from veilboost_common.node.memory import releasing_memory
from veilboost_common.node.names import in_words
from veilboost_initiator.node.kinds import KINDS
from veilboost_initiator.node.run import Run

# A partner that has never answered is probably misconfigured, and the user should hear so soon.
# It may also have been started a moment ago.
FIRST_CONTACT_SECONDS = 5.0
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 5.0


class Stopping(VeilboostError):
    """The node is shutting down. The job goes on after its restart."""


def run_to_end(run: Run) -> None:
    job, jobs = run.job, run.node.jobs
    about = {"job": job.id, "kind": job.kind}
    log.info("job started", extra=about)
    try:
        with run.meter, metrics.JOBS_RUNNING.track_inprogress():
            result = _attempt_until_done(run) | run.meter.report()
        outcome: dict[str, Any] = {"state": "done", "step": "", "error": "", "result": result}
        log.info("job done", extra=about | {"seconds": result["seconds"]["total"]})
    except BaseException as raised:  # a panic in a native library is no Exception
        error = run.interruption or explained(raised, job.id)
        if isinstance(error, Stopping):
            jobs.update(job.id, state="queued")
            log.info("job suspended", extra=about)
            return
        step = jobs.get(job.id).step
        state = "cancelled" if isinstance(error, Cancelled) else "failed"
        outcome = {"state": state, "error": _told(run, error), "exit_status": error.exit_status}
        log.warning(f"job {state}", extra=about | {"step": step, "cause": loggable(error)})
    metrics.JOBS_ENDED.labels(job.kind, outcome["state"]).inc()
    jobs.update(job.id, **outcome)


def _attempt_until_done(run: Run) -> dict[str, Any]:
    job, jobs = run.job, run.node.jobs
    kind = KINDS[job.kind]
    parameters = kind.parameters.model_validate(job.parameters)
    lost_at, lost_in, pause = None, "", _FIRST_PAUSE_SECONDS
    while True:
        furthest = run.furthest
        jobs.update(job.id, attempts=jobs.get(job.id).attempts + 1)
        try:
            run.meter.begin("load")
            run.step("loading")
            with releasing_memory(), closing(run.node.new_runner()) as run.runner:
                return kind.run(run, parameters)
        except (Busy, PartnerUnreachable) as error:
            if run.interruption or isinstance(error, NotTrusted):
                raise
            step = jobs.get(job.id).step
            # Only progress restarts the clock: a partner may crash at the same point each time.
            if lost_at is None or run.furthest > furthest or isinstance(error, Busy):
                lost_at, lost_in = time.monotonic(), step
            left = lost_at + _patience(run) - time.monotonic()
            if left <= 0 and not isinstance(error, Busy):
                jobs.progress(job.id, lost_in)
                raise
            if jobs.get(job.id).state != "retrying":
                log.warning("job retrying", extra={"job": job.id, "step": step, "cause": error})
            jobs.update(job.id, state="retrying", error=str(error))
        finally:
            run.disconnect()
        metrics.RETRIES.inc()
        run.meter.begin("waiting")
        pause = _FIRST_PAUSE_SECONDS if run.furthest > furthest else pause * 1.3
        pause = min(pause, _LONGEST_PAUSE_SECONDS)
        run.interrupted.wait(min(pause, max(left, _FIRST_PAUSE_SECONDS)))


def _patience(run: Run) -> float:
    seconds = run.node.settings.retry_seconds
    reached = run.node.jobs.memo(run.job.id).get("reached")
    return seconds if reached else min(seconds, FIRST_CONTACT_SECONDS)


def _told(run: Run, error: VeilboostError) -> str:
    """A fault in the input or a refusal speaks for itself. Others say where the job stands."""
    if error.exit_status in (2, 3):
        return str(error)
    job = run.node.jobs.get(run.job.id)
    parties = in_words(partner.name for partner in job.partners)
    company = f" with {parties}" if parties and isinstance(error, ProtocolError) else ""
    return (
        f'{error}. The job stopped at the step "{job.step}"{company}; '
        f"`veilboost jobs resume {job.id}` goes on from there"
    )
