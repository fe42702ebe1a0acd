"""`veilboost export`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from veilboost.cli.flags import PATH, check_writable, home_flag, prints
from veilboost.cli.output import Output
from veilboost_common.errors import InputError
from veilboost_common.node.files import write_private

if TYPE_CHECKING:
    from veilboost.exports import ExportedShare


@click.command()
@click.argument("model", required=False)
@click.option(
    "--merge",
    "files",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="A share that its owner has exported. Repeat it for more.",
)
@click.option(
    "--from", "trained", type=PATH, metavar="DIR", help="Instead, `simulate train`'s --out."
)
@click.option("--output", type=PATH, required=True, help="The JSON file to write.")
@home_flag
@prints
def export(
    model: str | None, files: tuple[Path, ...], trained: Path | None, output: Path, home: Path
) -> Output:
    """Export this node's share of MODEL, or merge shares into a model for XGBoost.

    \b
    At each participant:  veilboost export JOB --output share.json
    At the initiator:     veilboost export MODEL --merge share.json --output model.json
    After a simulation:   veilboost export --from DIR --output model.json

    A share shows its owner's column names, thresholds and categories, so exporting it is entered
    in the ledger. With no MODEL, --merge takes the initiator's share too, and needs no node.
    """
    from veilboost.exports import merge_shares, read_share

    if bool(trained) == bool(model or files):
        raise click.UsageError("give MODEL, --merge or both; or else --from alone")
    check_writable(output)
    shares = _simulated_shares(trained) if trained else [read_share(file) for file in files]
    if model:
        shares.append(own := _export_from(home, model))
        if not files and (own.model is None or own.model.partners):
            _write(output, own.model_dump_json())
            text = f"Wrote {own.party}'s share to {output}. Pass it to --merge with the others."
            return Output({"output": str(output), "format": own.format, "party": own.party}, text)
    merged = merge_shares(shares)
    _write(output, json.dumps(merged))
    learner = merged["learner"]
    about, trees = learner["attributes"]["veilboost"], learner["gradient_booster"]["model"]["trees"]
    data = {"output": str(output), "format": "xgboost", "trees": len(trees)} | json.loads(about)
    text = f"Wrote {output}: {len(trees):,} trees on {len(data['inputs']):,} features, for XGBoost."
    return Output(data, text)


def _export_from(home: Path, model: str) -> "ExportedShare":
    from veilboost.client import Client
    from veilboost.exports import ExportedShare

    with Client(home) as client:
        return ExportedShare.model_validate_json(client.export_share(model))


def _simulated_shares(directory: Path) -> "list[ExportedShare]":
    from veilboost.simulation import MODEL, trained_parties

    initiator, *participants = trained_parties(directory)
    first = _export_from(directory / initiator, MODEL)
    run = first.model.run if first.model else ""
    return [first, *(_export_from(directory / name, run) for name in participants)]


def _write(path: Path, text: str) -> None:
    try:
        write_private(path, text)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
