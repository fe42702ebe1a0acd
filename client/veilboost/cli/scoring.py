"""`veilboost predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from veilboost.cli.flags import PATH, check_table, model_flags, operates
from veilboost.cli.following import detached, finished, follow, job_flags, save_output
from veilboost.cli.output import Output, note
from veilboost_initiator.score_options import ScoreOptions

if TYPE_CHECKING:
    from veilboost.client import Client, Partners
    from veilboost_common.node.records import Job


@click.command()
@click.argument("model")
@click.argument("dataset")
@job_flags
@click.option("--output", type=PATH, help="The CSV or Parquet file for the scores.")
@operates
@model_flags(ScoreOptions, "options")
def predict(
    client: "Client",
    model: str,
    dataset: str,
    partners: "Partners",
    output: Path | None,
    detach: bool,
    request_id: str | None,
    options: dict[str, Any],
) -> Output:
    """Score every row of DATASET, in its order. Rows that a partner lacks are `unmatched`."""
    if output:
        check_table(output, detach)
    elif not detach:
        raise click.UsageError("give --output, or --detach")
    parameters = {"model": model, "options": options}
    job = client.submit("predict", dataset, partners, parameters, request_id=request_id)
    if detach or output is None:
        return detached(job)
    return deliver_scores(client, follow(client, job), output)


def deliver_scores(client: "Client", job: "Job", output: Path) -> Output:
    save_output(client, job, output)
    text = f"Wrote {output}: " + "{scored:,} scored, {unmatched:,} unmatched.".format(**job.result)
    if not job.result["scored"]:
        note("No id is held by every party. If some should be, compare how each writes its ids.")
    elif stability := job.result["stability"]:
        psi = "" if stability["verdict"].startswith("too few") else f"PSI {stability['psi']:.3f}, "
        text += f"\nStability against the training scores: {psi}{stability['verdict']}."
    return finished(job, text, output=str(output))
