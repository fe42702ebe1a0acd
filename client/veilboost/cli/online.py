"""`veilboost score`."""

from typing import TYPE_CHECKING, Any

import click

from veilboost.cli.flags import model_flags, operates, partner_flag
from veilboost.cli.output import Output, fields, table
from veilboost_initiator.score_options import ScoreOptions

if TYPE_CHECKING:
    from veilboost.client import Client, Partners


def _values(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in given:
        name, equals, value = text.partition("=")  # the first, since `>=4` is a fair category
        if not (name and equals):
            raise click.BadParameter(f"{text!r} is not COLUMN=VALUE")
        if name in values:
            raise click.BadParameter(f"{name} is given twice")
        values[name] = value
    return values


@click.command()
@click.argument("model")
@click.argument("values", nargs=-1, metavar="[COLUMN=VALUE]...", callback=_values)
@click.option(
    "--id", multiple=True, required=True, help="The id. Repeat it for a key of several columns."
)
@partner_flag("--with", "partners", "A partner and its data set. Repeat it for more.")
@operates
@model_flags(ScoreOptions, "options")
def score(
    client: "Client",
    model: str,
    values: dict[str, str],
    id: tuple[str, ...],
    partners: "Partners",
    options: dict[str, Any],
) -> Output:
    """Score one id now, from this node's own values for it. `COLUMN=` is a missing value."""
    result = client.score(model, id, values, partners, **options)
    shown = result.model_dump(exclude={"scores", "reasons", "model_job"})
    text = fields(shown | {f"score_{name}": value for name, value in result.scores.items()})
    if result.reasons:
        rows = [(reason.feature, reason.contribution) for reason in result.reasons]
        text += "\n\n" + table(("reason", "contribution"), rows)
    return Output(result.model_dump(), text)
