"""What each phase of a job costs. CPU time and memory are the whole process's, so jobs that run
at the same time are counted in each other's figures."""

import threading
import time
from collections import defaultdict
from typing import Any, Self

import psutil

from veilboost_common.node import metrics
from veilboost_common.protocols.channel import Channel

_SAMPLE_SECONDS = 0.05


class Meter:
    def __init__(self) -> None:
        self.channels: list[Channel] = []
        self._process = psutil.Process()
        self._phase = "load"
        self._totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(int))
        self._dropped_traffic = 0
        self._last = self._readings()
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        self._peaks = self._totals["peak_memory"]
        threading.Thread(target=self._watch_memory, name="meter", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self.begin(self._phase)

    def begin(self, phase: str) -> None:
        """End the present phase. A phase that comes again, as in a retry, adds up."""
        self._sample_memory()
        readings = self._readings()
        for name, reading in readings.items():
            self._totals[name][self._phase] += reading - self._last[name]
        metrics.PHASE_SECONDS.labels(self._phase).inc(readings["seconds"] - self._last["seconds"])
        metrics.TRAFFIC.labels(self._phase).inc(readings["bytes"] - self._last["bytes"])
        self._phase, self._last = phase, readings

    def drop_channels(self) -> None:
        self._dropped_traffic += sum(channel.traffic for channel in self.channels)
        self.channels = []

    def report(self) -> dict[str, Any]:
        """`seconds`, `cpu_seconds`, `bytes` and `peak_memory`, each by phase and in total."""
        self.begin(self._phase)
        report = {}
        for name, by_phase in self._totals.items():
            total = (max if name == "peak_memory" else sum)(by_phase.values())
            figures = {**by_phase, "total": total}
            report[name] = {phase: round(figure, 4) for phase, figure in figures.items()}
        return report

    def _readings(self) -> dict[str, float]:
        return {
            "seconds": time.perf_counter(),
            "cpu_seconds": time.process_time(),
            "bytes": self._dropped_traffic + sum(channel.traffic for channel in self.channels),
        }

    def _sample_memory(self) -> None:
        phase = self._phase
        self._peaks[phase] = max(self._peaks[phase], self._process.memory_info().rss)

    def _watch_memory(self) -> None:
        while not self._stopped.wait(_SAMPLE_SECONDS):
            self._sample_memory()
