"""Answers the sessions that trusted initiators open, and keeps a record of each as a job."""

import re
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing
from typing import Any

import grpc

from veilboost_common.errors import (
    InputError,
    PartnerUnreachable,
    PolicyRefusal,
    ProtocolError,
    VeilboostError,
)
from veilboost_common.node import metrics
from veilboost_common.node.access import calling_partner
from veilboost_common.node.capacity import Capacity
from veilboost_common.node.failures import Busy, Cancelled, DiskFull, Mismatch, explained
from veilboost_common.node.identity import Card
from veilboost_common.node.logs import log, loggable
from veilboost_common.node.memory import releasing_memory
from veilboost_common.node.meter import Meter
from veilboost_common.node.names import is_name
from veilboost_common.node.records import Job, Partner
from veilboost_common.node.state import Node
from veilboost_common.node.streams import PROTOCOL_VERSION, AnsweredChannel
from veilboost_common.wire.peer_pb2 import Frame
from veilboost_common.wire.session_pb2 import Closing, Opening
from veilboost_participant.node.kinds import KINDS
from veilboost_participant.node.session import Session

_JOB_ID = re.compile(r"[0-9a-f]{16}")
_MAX_PAIRINGS = 2
_HANDOVER_SECONDS = 3.0
_STOPPING = "the node is stopping"
# Failures whose text is written for the partner. Any other could quote this node's data.
_SHAREABLE = (PolicyRefusal, ProtocolError, Mismatch, Busy, PartnerUnreachable, Cancelled, DiskFull)


class Peer:
    def __init__(self, node: Node) -> None:
        self._node, self._jobs = node, node.jobs
        self._capacity = Capacity(node.settings)
        self._lock = threading.Condition()
        self._channels: dict[str, AnsweredChannel] = {}
        self._stopping = False

    def start(self) -> None:
        for job in self._jobs.unfinished():
            self._jobs.update(job.id, state="failed", error="the node stopped", exit_status=1)

    def stop(self) -> None:
        with self._lock:
            self._stopping = True
            for channel in self._channels.values():
                channel.interrupt(PartnerUnreachable(_STOPPING))
            self._lock.wait_for(lambda: not self._channels, _HANDOVER_SECONDS)

    def cancel(self, job: str) -> bool:
        with self._lock:
            if channel := self._channels.get(job):
                channel.interrupt(Cancelled("cancelled by the participant's operator"))
            return channel is not None

    def Session(self, frames: Iterator[Frame], context: grpc.ServicerContext) -> Iterator[Frame]:
        partner = calling_partner(self._node.home, context)
        channel = AnsweredChannel(frames, context)
        outcome: Future[None] = Future()

        def work() -> None:
            try:
                with releasing_memory():
                    self._answer(channel, partner)
                outcome.set_result(None)
            except BaseException as error:  # a panic in a native library is no Exception
                outcome.set_exception(_for_partner(explained(error)))
            finally:
                channel.close_outbox()

        threading.Thread(target=work, name="session", daemon=True).start()
        yield from channel.outgoing()
        if channel.interruption:
            raise channel.interruption
        if context.is_active():
            outcome.result()

    def _answer(self, channel: AnsweredChannel, partner: Card) -> None:
        try:
            opening = self._read_opening(channel)
            self._begin(channel, partner, opening)
        except VeilboostError as fault:
            log.warning("session refused", extra={"partner": partner.name, "cause": fault})
            raise
        about = {"job": opening.job, "kind": opening.operation, "partner": partner.name}
        outcome: dict[str, Any] = {}
        try:
            log.info("job started", extra=about)
            with Meter() as meter, metrics.JOBS_RUNNING.track_inprogress():
                meter.channels.append(channel)
                session = Session(self._node, self._capacity, channel, partner, opening, meter)
                with closing(session.runner):
                    result = KINDS[opening.operation](session) | meter.report()
            outcome = {"state": "done", "step": "", "result": result}
            log.info("job done", extra=about)
        except BaseException as raised:
            error = channel.interruption or explained(raised, opening.job)
            state = "cancelled" if isinstance(error, Cancelled) else "failed"
            outcome = {"state": state, "error": str(error), "exit_status": error.exit_status}
            log.warning(f"job {state}", extra=about | {"cause": loggable(error)})
            raise error from None
        finally:
            metrics.JOBS_ENDED.labels(opening.operation, outcome["state"]).inc()
            with self._lock:
                self._capacity.release(opening.job)
                self._jobs.update(opening.job, **outcome)
                del self._channels[opening.job]
                self._lock.notify_all()
        channel.send(Closing())

    def _read_opening(self, channel: AnsweredChannel) -> Opening:
        late = PartnerUnreachable("the session sent no opening in time")
        timer = threading.Timer(self._node.settings.stall_seconds, channel.interrupt, [late])
        timer.start()
        try:
            opening = channel.receive(Opening)
        finally:
            timer.cancel()
        if opening.protocol_version != PROTOCOL_VERSION:
            raise ProtocolError(
                f"this node speaks protocol version {PROTOCOL_VERSION}, not "
                f"{opening.protocol_version}; both nodes need the same"
            )
        if opening.operation not in KINDS:
            raise ProtocolError("the opening names an operation that this node does not have")
        names = [pairing.dataset for pairing in opening.pairings]
        named_well = _JOB_ID.fullmatch(opening.job) and all(map(is_name, names))
        if not (named_well and 1 <= len(names) <= _MAX_PAIRINGS):
            raise ProtocolError("the opening does not name a job and its data sets properly")
        return opening

    def _begin(self, channel: AnsweredChannel, partner: Card, opening: Opening) -> None:
        id, dataset = opening.job, opening.pairings[0].dataset
        job = Job(
            id=id,
            kind=opening.operation,
            state="running",
            dataset=dataset,
            partners=[Partner(name=partner.name, dataset=dataset)],
            attempts=1,
        )
        with self._lock:
            known = self._jobs.find(id)
            if known and (known.kind, known.partners) != (job.kind, job.partners):
                raise ProtocolError("the opening's job id belongs to another job")
            # The initiator can notice a broken connection, and dial again, before we do.
            if earlier := self._channels.get(id):
                earlier.interrupt(PartnerUnreachable("a newer session has taken over the job"))
            if not self._lock.wait_for(lambda: id not in self._channels, _HANDOVER_SECONDS):
                raise Busy("it is still ending the job's earlier session")
            if self._stopping:
                raise PartnerUnreachable(_STOPPING)
            if known:
                attempts = known.attempts + 1
                self._jobs.update(id, state="running", error="", exit_status=0, attempts=attempts)
            else:
                self._jobs.add(job, {})
            self._channels[id] = channel


def _for_partner(error: VeilboostError) -> VeilboostError:
    if isinstance(error, _SHAREABLE):
        return error
    ask = "its operator finds the cause with `veilboost jobs`"
    if isinstance(error, InputError):
        return Mismatch(f"its data set does not suit this job; {ask}")
    return VeilboostError(f"its side of the job failed; {ask}")
