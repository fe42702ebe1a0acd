"""What the commands that start a job share: their flags, and following the job to its end."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from veilboost.cli.flags import partner_flag
from veilboost.cli.output import Output, note, printable, table
from veilboost_common.errors import VeilboostError

if TYPE_CHECKING:
    from veilboost.client import Client, Observer
    from veilboost_common.node.records import Job

_BAR_STEPS = 10
_BRIEF = ("running", "loading", "connecting")


def job_flags(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command `partners`, `detach` and `request_id`."""
    for flag in (
        click.option("--request-id", help="Any text. Repeating it returns the same job."),
        click.option("--detach", is_flag=True, help="Print the job's id and return at once."),
        partner_flag("--with", "partners", "A partner and its data set. Repeat it for more."),
    ):
        function = flag(function)
    return function


def detached(job: "Job") -> Output:
    text = f"Job {job.id} is {job.state}. Follow it with `veilboost jobs follow {job.id}`."
    return Output({"job": job.id, "state": job.state}, text)


def follow(client: "Client", job: "Job") -> "Job":
    try:
        with progress_bar() as show:
            return client.wait(job.id, show)
    except KeyboardInterrupt:
        raise VeilboostError(
            f"interrupted; the job goes on unless you run `veilboost jobs cancel {job.id}`"
        ) from None


def save_output(client: "Client", job: "Job", path: Path) -> None:
    from veilboost_common.datasets.export import write_table

    write_table(client.output(job.id), path)


def finished(job: "Job", text: str, **more: Any) -> Output:
    return Output({"job": job.id, "state": job.state, **job.result, **more}, text)


def costs(result: dict[str, Any]) -> str:
    order = {phase: at for at, phase in enumerate(("load", "align", "prepare", "report", "total"))}
    rows = [
        (
            phase,
            f"{result['seconds'][phase]:.2f}",
            f"{result['cpu_seconds'][phase]:.2f}",
            f"{result['bytes'][phase] / 1e6:,.1f}",
            f"{result['peak_memory'][phase] / 1e6:,.0f}",
        )
        for phase in sorted(result["seconds"], key=lambda phase: order.get(phase, 2.5))
    ]
    return table(("phase", "seconds", "CPU seconds", "traffic MB", "peak memory MB"), rows)


@contextmanager
def progress_bar() -> Iterator["Observer"]:
    """On standard error: a live bar on a terminal, and a few lines anywhere else."""
    if not sys.stderr.isatty():
        yield _Lines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("queued", total=None)

        def show(job: "Job") -> None:
            text = printable(_doing(job))
            progress.update(task, description=text, completed=job.done, total=job.total or None)

        yield show


class _Lines:
    def __init__(self) -> None:
        self._last: object = None

    def __call__(self, job: "Job") -> None:
        filled = _BAR_STEPS * job.done // max(job.total, 1)
        counted = job.total and job.state == "running"
        mark = filled if counted else job.state if job.state == "retrying" else _doing(job)
        if mark != self._last and not job.ended and mark not in _BRIEF:
            self._last = mark
            note(f"[{'#' * filled:{_BAR_STEPS}}] {_doing(job)}" if counted else _doing(job))


def _doing(job: "Job") -> str:
    if job.state == "retrying":
        return f"retrying: {job.error}"
    return job.step if job.state == "running" and job.step else job.state
