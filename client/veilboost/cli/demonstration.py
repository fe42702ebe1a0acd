"""`veilboost demo`."""

from pathlib import Path

import click

from veilboost.cli.flags import PATH, prints
from veilboost.cli.following import progress_bar, save_output
from veilboost.cli.output import Output, note
from veilboost.cli.reporting import deliver_report

_BANKS = ("north-bank", "south-bank")
_OPTIONS = {"trees": 30, "learning_rate": 0.25}


@click.command()
@click.option(
    "--out",
    type=PATH,
    default="veilboost-demo",
    show_default=True,
    metavar="DIR",
    help="For the data, the two nodes, the scores and the report.",
)
@prints
def demo(out: Path) -> Output:
    """Two banks with generated customers train a model together, as two real nodes.

    north-bank knows who defaulted. south-bank knows how many of the same people use their cards.
    """
    from veilboost.demo_data import ID, LABEL, write_banks
    from veilboost.simulation import MODEL, Source, simulated

    note(f"Starting {' and '.join(_BANKS)} in {out}, with mutual TLS on loopback.")
    files = write_banks(out / "data", _BANKS)
    readings = ({"id": ID, "label": LABEL}, {"id": ID})
    sources = {
        part: [Source(str(file), reading) for file, reading in zip(pair, readings, strict=True)]
        for part, pair in files.items()
    }
    with simulated(out, _BANKS) as simulation:
        north = simulation.initiator
        for part in sources:
            simulation.add(part, sources[part])
        note("Training together. No column, label or gradient leaves its bank.")
        with progress_bar() as show:
            parameters = {"model": MODEL, "options": _OPTIONS, "replace": True}
            trained = simulation.run("train", "train", parameters, show)
        simulation.keep(sources["train"])
        note(f"Scoring the test customers, and training {_BANKS[0]} alone for comparison.")
        scoring = {"model": MODEL, "options": {"reasons": 3}, "test": True}
        scored = simulation.run("predict", "test", scoring, None)
        save_output(north, scored, out / "scores.csv")
        figures = deliver_report(north.report(MODEL), out / "report.html").data
    result = trained.result
    aucs = [figures["metrics"]["auc"][which]["value"] for which in ("baseline", "model")]
    text = (
        f"{result['trees']} trees on {result['rows']:,} shared customers took "
        f"{result['seconds']['total']:.1f} s. Scores and reasons are in {out / 'scores.csv'}.\n"
        f"To see what was disclosed: veilboost audit --home {out / _BANKS[1]}\n\n"
        f"Test AUC, {_BANKS[0]} alone: {aucs[0]:.3f}\n"
        f"Test AUC, both banks:       {aucs[1]:.3f}\n\n"
        f"The model report, to open in a browser: {figures['output']}"
    )
    paths = {"out": str(out), "report": figures["output"]}
    return Output(result | {"auc_alone": aucs[0], "auc_joint": aucs[1]} | paths, text)
