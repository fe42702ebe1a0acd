"""`veilboost align`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from veilboost.cli.flags import PATH, check_table, operates
from veilboost.cli.following import detached, finished, follow, job_flags, save_output
from veilboost.cli.output import Output

if TYPE_CHECKING:
    from veilboost.client import Client, Partners


@click.command()
@click.argument("dataset")
@operates
@job_flags
@click.option("--output", type=PATH, help="Write the common ids to this CSV or Parquet file.")
def align(
    client: "Client",
    dataset: str,
    partners: "Partners",
    output: Path | None,
    detach: bool,
    request_id: str | None,
) -> Output:
    """Count the ids that all parties hold, or export them."""
    if output:
        check_table(output, detach)
    parameters = {"export": output is not None or detach}
    job = client.submit("align", dataset, partners, parameters, request_id=request_id)
    if detach:
        return detached(job)
    job = follow(client, job)
    text = "{rows:,} rows are common to all parties, and {unmatched:,} are not.".format(
        **job.result
    )
    if output:
        save_output(client, job, output)
        text += f" Their ids are in {output}."
    return finished(job, text)
