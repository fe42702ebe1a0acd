"""`veilboost screen` and `veilboost selections`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from veilboost.cli.flags import PATH, check_table, model_flags, operates
from veilboost.cli.following import costs, detached, finished, follow, job_flags
from veilboost.cli.output import Output, fields, table
from veilboost_common.screening_options import ScreenOptions

if TYPE_CHECKING:
    from veilboost.client import Client, Partners

_ROWS_SHOWN = 30
_STATISTICS = {"ranks": "chi-square", "dcov": "distance correlation²", "iv": "information value"}

ranking_flag = click.option(
    "--output", type=PATH, help="A CSV or Parquet file for the ranked table. `iv` has a row a bin."
)


@click.command()
@click.argument("dataset")
@click.option("--selection", required=True, metavar="NAME", help="The name to store it under.")
@job_flags
@operates
@click.option("--replace", is_flag=True, help="Screen anew even if the selection exists.")
@ranking_flag
@model_flags(ScreenOptions, "options")
def screen(
    client: "Client",
    dataset: str,
    partners: "Partners",
    detach: bool,
    request_id: str | None,
    output: Path | None,
    **parameters: Any,
) -> Output:
    """Select the features, of DATASET and of the partners, on which the label depends.

    Then `train --selection NAME` uses only those. Each feature is tested alone, so one that
    matters only together with another is not found.
    """
    if output and detach:
        raise click.UsageError("with --detach, write the table later: `selections show --output`")
    if output:
        check_table(output)
    job = client.submit("screen", dataset, partners, parameters, request_id=request_id)
    if detach:
        return detached(job)
    job = follow(client, job)
    data, text = describe_ranking(client, parameters["selection"], job.result, output)
    return finished(job, f"{text}\n\n{costs(job.result)}", **data)


@click.command()
@click.argument("action", type=click.Choice(["list", "show", "delete"]), default="list")
@click.argument("name", required=False)
@operates
@ranking_flag
def selections(client: "Client", action: str, name: str | None, output: Path | None) -> Output:
    """List the selections, or show or delete one. A participant's are named PARTNER:NAME."""
    if (action == "list") != (name is None):
        raise click.UsageError(f"`selections {action}` takes {'no' if name else 'a'} name")
    if output and action != "show":
        raise click.UsageError("--output is for `selections show`")
    if name is None:
        listed = client.selections()
        rows = [
            (one.name, one.job, one.summary["method"], _counts(one.summary), one.updated)
            for one in listed
        ]
        text = table(("name", "job", "method", "selected", "updated"), rows, "No selections.")
        return Output({"selections": [one.model_dump() for one in listed]}, text)
    if action == "delete":
        client.delete_selection(name)
        return Output({"deleted": name}, f"Deleted this node's part of the selection {name}.")
    stored = client.selection(name)
    data = stored.model_dump(exclude={"summary"}) | stored.summary
    if stored.owner and not output:
        return Output(
            data, table(("feature", "known to the partner as"), data["released_as"].items())
        )
    ranking, text = describe_ranking(client, name, data, output)
    return Output(data | dict(ranking), text)


def describe_ranking(
    client: "Client", selection: str, summary: dict[str, Any], output: Path | None
) -> Output:
    from veilboost_common.datasets.export import write_table

    ranking = client.ranking(selection)
    if output:
        has_bins = "bins" in ranking
        write_table(ranking.explode("bins").unnest("bins") if has_bins else ranking, output)
    header = ("rank", "party", "feature", "selected", _STATISTICS[summary["method"]], "p-value")
    shown = table(header, (row[: len(header)] for row in ranking.head(_ROWS_SHOWN).rows()))
    if len(ranking) > _ROWS_SHOWN and not output:
        shown += f"\n... and {len(ranking) - _ROWS_SHOWN:,} more; --output writes them all."
    if summary["note"]:
        shown += f"\n\n{summary['note']}"
    names = ("method", "label", "rows", "rows_tested", "events_tested", "features", "tests")
    about = fields({name: summary[name] for name in names} | {"selected": _counts(summary)})
    return Output({"ranking": ranking.to_dicts()}, f"{about}\n\n{shown}")


def _counts(summary: dict[str, Any]) -> dict[str, int]:
    return {party: len(features) for party, features in summary["selected"].items()}
