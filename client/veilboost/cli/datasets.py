"""`veilboost dataset`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from veilboost.cli.flags import model_flags, operates
from veilboost.cli.output import Output, fields, note, table
from veilboost_common.datasets.options import DatasetOptions

if TYPE_CHECKING:
    from veilboost.client import Client
    from veilboost_common.node.records import Dataset

_COLUMNS_SHOWN = 100


@click.group()
def dataset() -> None:
    """Add, list, show and remove data sets. The node need not be serving."""


@dataset.command()
@click.argument("name")
@click.argument("source")
@operates
@model_flags(DatasetOptions, "options")
@click.option("--allow", multiple=True, metavar="PARTNER", help="A partner that may use it.")
@click.option("--replace", is_flag=True, help="Replace a data set of this name.")
def add(
    client: "Client",
    name: str,
    source: str,
    allow: tuple[str, ...],
    replace: bool,
    options: dict[str, Any],
) -> Output:
    """Take a fixed snapshot of a file or database, and print what was understood."""
    added = client.add_dataset(name, source, allow=allow, replace=replace, **options)
    warn_of_strangers(client, allow)
    if client.home.settings.role == "participant" and not added.allowed:
        note(f"No partner may use it until you run `veilboost policy set {name} PARTNER`.")
    return _describe(added, _COLUMNS_SHOWN)


@dataset.command("list")
@operates
def list_all(client: "Client") -> Output:
    """List the data sets."""
    datasets = client.datasets()
    rows = [
        (one.name, one.info["rows"], len(one.info["columns"]), one.added, one.allowed)
        for one in datasets
    ]
    text = table(("name", "rows", "features", "added", "allowed"), rows, "No data sets.")
    return Output({"datasets": [_flat(one) for one in datasets]}, text)


@dataset.command()
@click.argument("name")
@operates
def show(client: "Client", name: str) -> Output:
    """Show what was understood of a data set, with every column."""
    return _describe(client.dataset(name), None)


@dataset.command()
@click.argument("name")
@operates
def remove(client: "Client", name: str) -> Output:
    """Delete a data set and its policies. Models and the ledger stay."""
    client.remove_dataset(name)
    return Output({"removed": name}, f"Removed the data set {name}.")


def warn_of_strangers(client: "Client", partners: Iterable[str]) -> None:
    for partner in sorted(set(partners) - {card.name for card in client.home.partners()}):
        note(f"{partner} is allowed but not trusted: check the name, or run `veilboost trust`.")


def _flat(one: "Dataset") -> dict[str, Any]:
    return one.model_dump(exclude={"info"}) | one.info


def _describe(one: "Dataset", most_columns: int | None) -> Output:
    info = one.info
    label, columns = info["label"] or {}, info["columns"]
    summary = {
        "data set": one.name,
        "source": info["source"],
        "read as": info["read_as"],
        "rows": f"{info['rows']:,} ({info['rows_read']:,} read, {info['rows_skipped']:,} skipped)",
        "id": info["id"],
        "label": label.get("name"),
        "classes": (label.get("classes") or [])[:most_columns],
        "positive class": label.get("positive"),
        "allowed": one.allowed,
    }
    rows = [(c["name"], c["kind"], f"{c['missing']:.1%}") for c in columns[:most_columns]]
    text = f"{fields(summary)}\n\n{table(('feature', 'type', 'missing'), rows, 'No features.')}"
    if len(rows) < len(columns):
        text += f"\n... and {len(columns) - len(rows):,} more: veilboost dataset show {one.name}"
    return Output(_flat(one), text)
