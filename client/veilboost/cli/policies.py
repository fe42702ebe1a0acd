"""`veilboost policy`."""

from typing import TYPE_CHECKING, Any

import click

from veilboost.cli.datasets import warn_of_strangers
from veilboost.cli.flags import model_flags, operates
from veilboost.cli.output import Output, table
from veilboost_participant.node.policy import Policy

if TYPE_CHECKING:
    from veilboost.client import Client
    from veilboost_common.node.records import Grant


@click.group()
def policy() -> None:
    """Show and set what each partner may do with each of a participant's data sets."""


@policy.command()
@click.argument("dataset", default="")
@click.argument("partner", default="")
@operates
def show(client: "Client", dataset: str, partner: str) -> Output:
    """Show policies, and how much of their budgets is spent."""
    grants = client.policies(dataset, partner)
    text = "\n\n".join(map(_describe, grants)) or "No partner is allowed."
    return Output({"policies": [grant.model_dump() for grant in grants]}, text)


@policy.command("set")
@click.argument("dataset")
@click.argument("partner")
@operates
@model_flags(Policy, "changes")
def change(client: "Client", dataset: str, partner: str, changes: dict[str, Any]) -> Output:
    """Allow a partner a data set. Settings that are not given keep their values."""
    grant = client.set_policy(dataset, partner, **changes)
    warn_of_strangers(client, [partner])
    return Output(grant.model_dump(), _describe(grant))


@policy.command()
@click.argument("dataset")
@click.argument("partner")
@operates
def revoke(client: "Client", dataset: str, partner: str) -> Output:
    """Take a data set away from a partner. Its running jobs end at their next step."""
    client.revoke_policy(dataset, partner)
    return Output({"dataset": dataset, "revoked": partner}, f"{partner} may not use {dataset}.")


def _describe(grant: "Grant") -> str:
    rows = [(name, grant.policy[name], grant.spent.get(name)) for name in Policy.model_fields]
    return f"{grant.dataset}, for {grant.partner}\n{table(('setting', 'value', 'spent'), rows)}"
