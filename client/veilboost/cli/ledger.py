"""`veilboost audit`."""

from typing import TYPE_CHECKING

import click

from veilboost.cli.flags import operates
from veilboost.cli.output import Output, table

if TYPE_CHECKING:
    from veilboost.client import Client


@click.command()
@operates
@click.option("--job", default="", metavar="ID", help="Only this job.")
@click.option("--partner", default="", metavar="NAME", help="Only this partner.")
@click.option("--dataset", default="", metavar="NAME", help="Only this data set.")
def audit(client: "Client", job: str, partner: str, dataset: str) -> Output:
    """Show what each job disclosed, in both directions. The node need not be serving."""
    entries = client.audit(job=job, partner=partner, dataset=dataset)
    header = ("time", "job", "kind", "data set", "from", "to", "rows", "amount", "what")
    rows = [
        (
            *(entry.time, entry.job, entry.operation, entry.dataset, entry.sender, entry.recipient),
            *(entry.rows or None, entry.amount or None, entry.detail),
        )
        for entry in entries
    ]
    text = table(header, rows, "Nothing has been disclosed.")
    return Output({"disclosures": [entry.model_dump() for entry in entries]}, text)
