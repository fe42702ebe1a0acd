"""`veilboost train`."""

from typing import TYPE_CHECKING, Any

import click

from veilboost.cli.flags import model_flags, operates, partner_flag
from veilboost.cli.following import costs, detached, finished, follow, job_flags
from veilboost.cli.output import Output, fields, note
from veilboost.cli.reporting import baseline_flag
from veilboost_common.training_options import TrainOptions

if TYPE_CHECKING:
    from veilboost.client import Client, Partners


@click.command()
@click.argument("dataset")
@click.option("--model", required=True, metavar="NAME", help="The name to store the model under.")
@job_flags
@operates
@click.option("--replace", is_flag=True, help="Train anew even if the model exists.")
@click.option("--selection", metavar="NAME", help="Use only the features that `screen` selected.")
@click.option("--validation", metavar="DATASET", help="This node's validation data set.")
@partner_flag(
    "--validation-with",
    "validation_with",
    "A partner's validation data set. By default, the one that it trains on.",
)
@baseline_flag
@model_flags(TrainOptions, "options")
def train(
    client: "Client",
    dataset: str,
    partners: "Partners",
    detach: bool,
    request_id: str | None,
    **parameters: Any,
) -> Output:
    """Train a model on DATASET and the partners' columns. With no --with, train alone.

    Repeating the command returns the same job, and resumes it if it has stopped. XGBoost's
    spellings work too, such as --lambda, --eta and --min_child_weight.
    """
    job = client.submit("train", dataset, partners, parameters, request_id=request_id)
    if job.state == "done":
        note(f"Job {job.id} has already trained this model. To train anew, add --replace.")
    if detach:
        return detached(job)
    job = follow(client, job)
    return finished(job, describe_training(job.result))


def describe_training(result: dict[str, Any]) -> str:
    names = ("model", "rows", "unmatched", "trees", "objective", "positive", "metrics")
    shown = {name: result.get(name) for name in names}
    if result.get("stopped") != "trees":
        shown["stopped"] = result.get("stopped")
    return f"{fields(shown)}\n\n{costs(result)}"
