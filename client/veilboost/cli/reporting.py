"""`veilboost report`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from veilboost.cli.flags import PATH, check_writable, operates, partner_flag
from veilboost.cli.following import progress_bar
from veilboost.cli.output import Output, table
from veilboost_common.errors import InputError

if TYPE_CHECKING:
    from veilboost.client import Client, Partners
    from veilboost_common.node.records import Report

_LEADING = ("auc", "ks", "gini", "rmse")

page_flag = click.option(
    "--output", type=PATH, default="report.html", show_default=True, help="The HTML file."
)


baseline_flag = click.option(
    "--baseline/--no-baseline",
    default=None,
    help="Also train without partners, for the report. By default, only if there are validation "
    "rows; otherwise the first `report --test` does it.",
)


@click.command()
@click.argument("model")
@page_flag
@click.option(
    "--test",
    metavar="DATASET",
    help="Judge the model on this labelled data set. Later reports keep to the latest test.",
)
@partner_flag("--with", "partners", "A partner and its data set for --test. Repeat it for more.")
@operates
def report(
    client: "Client", model: str, output: Path, test: str | None, partners: "Partners"
) -> Output:
    """Write a model's report as one HTML page.

    An initiator's compares the model with one of its own columns alone, on held-out rows. A
    participant's shows which of its features are used; `veilboost models` lists its shares.
    """
    check_writable(output)
    with progress_bar() as show:
        written = client.report(model, test=test, partners=partners, on_change=show)
    return deliver_report(written, output)


def deliver_report(written: "Report", output: Path) -> Output:
    try:
        output.write_text(written.html, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}") from None
    figures, lines = written.figures, [f"Wrote {output}."]
    if figures.get("held_out") and (metrics := figures["metrics"]):
        columns = [c for c in ("model", "baseline", "change") if c in next(iter(metrics.values()))]
        names = sorted(metrics, key=lambda name: name not in _LEADING)
        rows = [(name, *(f"{metrics[name][c]['value']:z,.4f}" for c in columns)) for name in names]
        lines += ["", table((f"{figures['rows']:,} held-out rows", *columns), rows)]
    elif figures.get("held_out") is False:
        lines.append(
            "The model has no held-out rows, so the page's figures flatter it; see --help."
        )
    return Output({**figures, "output": str(output)}, "\n".join(lines))
