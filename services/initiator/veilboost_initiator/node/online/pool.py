"""Keeps a few lines open for each model in use, and closes those that fall idle."""

import threading
import time
from collections import deque
from collections.abc import Mapping

from veilboost_common.errors import VeilboostError
from veilboost_common.node.failures import Busy
from veilboost_common.node.logs import log, loggable
from veilboost_common.node.state import Node
from veilboost_initiator.model import Model
from veilboost_initiator.node.online.calls import Call, Fields, answer_round, next_round
from veilboost_initiator.node.online.line import Line, Target

_MOST_TARGETS = 16
# Each waiting call holds one of the server's threads, and jobs' calls need some too.
_MOST_WAITING = 128
_SWEEP_SECONDS = 5.0


class _Lines:
    def __init__(self, node: Node, target: Target) -> None:
        self.target = target
        self.all = [Line(node, target, number) for number in range(node.settings.score_sessions)]
        self.free = [*self.all]  # the last is the most recently used, so light traffic needs one
        self.waiting: deque[Call] = deque()

    @property
    def unused(self) -> bool:
        return len(self.free) == len(self.all)


class Pool:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._lock = threading.Lock()
        self._lines: dict[tuple[str, ...], _Lines] = {}
        self._stopped = threading.Event()
        threading.Thread(target=self._close_idle_lines, name="online", daemon=True).start()

    def target(self, job: str, datasets: Mapping[str, str]) -> Target:
        """The model that `job` trained, with those data sets."""
        datasets = dict(sorted(datasets.items()))
        lines = self._lines.get(_key(job, datasets))
        return lines.target if lines else Target(self._node.models.load(job, Model), datasets)

    def answer(self, target: Target, call: Call) -> Fields:
        """Calls take lines in order of arrival. The first to wait leads those behind it."""
        key = _key(target.model.run, target.datasets)
        with self._lock:
            if key not in self._lines:
                self._make_room()
                self._lines[key] = _Lines(self._node, target)
            lines = self._lines[key]
            if lines.free:
                call.turn.put((lines.free.pop(), [call]))
            elif sum(len(some.waiting) for some in self._lines.values()) < _MOST_WAITING:
                lines.waiting.append(call)
            else:
                raise Busy(f"{_MOST_WAITING} online calls are already waiting; try again")
        if turn := call.turn.get():
            self._lead(lines, *turn)
        return call.outcome.result()

    def _lead(self, lines: _Lines, line: Line, calls: list[Call]) -> None:
        try:
            if self._stopped.is_set():
                raise Busy("the node is stopping")
            answer_round(line, calls)
        except BaseException as error:
            for call in calls:
                if not call.outcome.done():
                    call.outcome.set_exception(error)
            line.close()  # its protocols may have stopped midway
        finally:
            line.last_used = time.monotonic()
            with self._lock:
                if lines.waiting:
                    following = next_round(lines.waiting)
                    following[0].turn.put((line, following))
                else:
                    lines.free.append(line)
            for call in calls[1:]:
                call.turn.put(None)

    def stop(self) -> None:
        self._stopped.set()
        with self._lock:
            for lines in self._lines.values():
                for line in lines.all:
                    line.interrupt(Busy("the node is stopping"))

    def _make_room(self) -> None:
        if len(self._lines) < _MOST_TARGETS:
            return
        unused = {key: some.free[-1].last_used for key, some in self._lines.items() if some.unused}
        if not unused:
            raise Busy(f"{_MOST_TARGETS} other models are being scored at this moment; try again")
        for line in self._lines.pop(min(unused, key=unused.__getitem__)).all:
            line.close()

    def _close_idle_lines(self) -> None:
        patience = self._node.settings.score_idle_seconds
        while not self._stopped.wait(min(_SWEEP_SECONDS, patience / 2)):
            try:
                self._sweep(time.monotonic() - patience)
            except VeilboostError as error:
                log.error("idle sessions not closed", extra={"cause": loggable(error)})

    def _sweep(self, idle_since: float) -> None:
        deleted = {key for key in [*self._lines] if not self._node.models.of_job(key[0])}
        with self._lock:
            for key, lines in [*self._lines.items()]:
                idle = [
                    line for line in lines.free if key in deleted or line.last_used < idle_since
                ]
                for line in idle:
                    line.close()
                if len(idle) == len(lines.all):
                    del self._lines[key]


def _key(job: str, datasets: Mapping[str, str]) -> tuple[str, ...]:
    return job, *datasets, *datasets.values()
