"""`veilboost models`."""

from typing import TYPE_CHECKING

import click

from veilboost.cli.flags import operates
from veilboost.cli.output import Output, fields, table

if TYPE_CHECKING:
    from veilboost.client import Client


@click.command()
@click.argument("action", type=click.Choice(["list", "show", "delete"]), default="list")
@click.argument("name", required=False)
@click.option(
    "--tree", type=click.IntRange(0, 2**31), metavar="N", help="Show this tree, counted from 0."
)
@operates
def models(client: "Client", action: str, name: str | None, tree: int | None) -> Output:
    """List the models, or show or delete one. A participant's are its shares, named by job."""
    if (action == "list") != (name is None):
        raise click.UsageError(f"`models {action}` takes {'no' if name else 'a'} name")
    if tree is not None:
        if name is None or action != "show":
            raise click.UsageError("--tree is for `models show NAME`")
        text = client.print_tree(name, tree)
        return Output({"model": name, "tree": tree, "text": text}, text)
    if name is None:
        listed = client.models()
        rows = [
            (one.name, one.job, one.owner, one.summary["trees"], one.complete, one.updated)
            for one in listed
        ]
        text = table(("name", "job", "owner", "trees", "complete", "updated"), rows, "No models.")
        return Output({"models": [one.model_dump() for one in listed]}, text)
    if action == "delete":
        client.delete_model(name)
        return Output({"deleted": name}, f"Deleted this node's part of the model {name}.")
    model = client.model(name)
    data = model.model_dump(exclude={"summary"}) | model.summary
    return Output(data, fields(data))
