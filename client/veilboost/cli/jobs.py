"""`veilboost jobs`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from veilboost.cli.flags import PATH, operates
from veilboost.cli.following import costs, detached, follow, save_output
from veilboost.cli.output import Output, fields, table

if TYPE_CHECKING:
    from veilboost.client import Client
    from veilboost_common.node.records import Job

_ACTIONS = ["list", "show", "follow", "cancel", "resume", "output"]


@click.command()
@click.argument("action", type=click.Choice(_ACTIONS), default="list")
@click.argument("id", required=False)
@operates
@click.option("--limit", type=click.IntRange(0, 10**9), default=0, help="list: only the newest.")
@click.option("--detach", is_flag=True, help="resume: return at once.")
@click.option("--output", type=PATH, help="output: the file for the job's scores or ids.")
def jobs(
    client: "Client", action: str, id: str | None, limit: int, detach: bool, output: Path | None
) -> Output:
    """List the jobs, or act on one. `resume` goes on from a job's last finished tree."""
    for flag, given, owner in (("--limit", limit, "list"), ("--detach", detach, "resume")):
        if given and action != owner:
            raise click.UsageError(f"{flag} is for `jobs {owner}`")
    if (action == "output") != (output is not None):
        raise click.UsageError("`jobs output` and --output go together")
    if (action == "list") != (id is None):
        raise click.UsageError(f"`jobs {action}` takes {'no' if id else 'a'} job id")
    if id is None:
        return _listing(client.jobs(limit))
    job = {"cancel": client.cancel, "resume": client.resume}.get(action, client.job)(id)
    if detach:
        return detached(job)
    if action in ("follow", "resume"):
        job = follow(client, job)
    if output:
        save_output(client, job, output)
    return _describe(job)


def _partners(job: "Job") -> list[str]:
    return [f"{partner.name}:{partner.dataset}" for partner in job.partners]


def _listing(listed: "list[Job]") -> Output:
    rows = [
        (
            *(job.id, job.kind, job.state, job.submitted, job.parameters.get("model")),
            *(job.dataset, _partners(job), job.step),
        )
        for job in listed
    ]
    header = ("job", "kind", "state", "submitted", "model", "data set", "with", "step")
    text = table(header, rows, "No jobs.")
    return Output({"jobs": [job.model_dump() for job in listed]}, text)


def _describe(job: "Job") -> Output:
    shown = job.model_dump(exclude={"done", "total", "exit_status", "parameters", "result"})
    shown |= {"partners": _partners(job), "model": job.parameters.get("model")}
    shown |= {name: value for name, value in job.result.items() if isinstance(value, int | str)}
    text = fields(shown) + (f"\n\n{costs(job.result)}" if job.result else "")
    return Output(job.model_dump(), text)
