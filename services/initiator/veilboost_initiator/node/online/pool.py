"""Keeps a few lines open for each model in use, and closes those that fall idle."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from queue import SimpleQueue

from veilboost_common.errors import VeilboostError
from veilboost_common.node.failures import Busy
from veilboost_common.node.logs import log, loggable
from veilboost_common.node.state import Node
from veilboost_initiator.model import Model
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
        self.waiting: deque[SimpleQueue[Line]] = deque()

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

    @contextmanager
    def line(self, job: str, datasets: Mapping[str, str]) -> Iterator[Line]:
        """A line for the model that `job` trained. Calls get them in order of arrival."""
        datasets = dict(sorted(datasets.items()))
        key = (job, *datasets, *datasets.values())
        turn: SimpleQueue[Line] = SimpleQueue()
        lines = self._lines.get(key) or _Lines(
            self._node, Target(self._node.models.load(job, Model), datasets)
        )
        with self._lock:
            if key not in self._lines:
                self._make_room()
            lines = self._lines.setdefault(key, lines)
            if lines.free:
                turn.put(lines.free.pop())
            elif sum(len(some.waiting) for some in self._lines.values()) < _MOST_WAITING:
                lines.waiting.append(turn)
            else:
                raise Busy(f"{_MOST_WAITING} online calls are already waiting; try again")
        line = turn.get()
        try:
            if self._stopped.is_set():
                raise Busy("the node is stopping")
            yield line
        finally:
            line.last_used = time.monotonic()
            with self._lock:
                if lines.waiting:
                    lines.waiting.popleft().put(line)
                else:
                    lines.free.append(line)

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
