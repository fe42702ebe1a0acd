"""`veilboost simulate`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from veilboost.cli.flags import (
    PATH,
    Decorator,
    assignments,
    check_table,
    check_writable,
    model_flags,
    prints,
)
from veilboost.cli.following import costs, progress_bar
from veilboost.cli.output import Output, note
from veilboost.cli.reporting import baseline_flag, deliver_report, page_flag
from veilboost.cli.scoring import deliver_scores
from veilboost.cli.screening import describe_ranking, ranking_flag
from veilboost.cli.training import describe_training
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.errors import InputError
from veilboost_common.node.validation import validated
from veilboost_common.screening_options import ScreenOptions
from veilboost_common.training_options import TrainOptions
from veilboost_initiator.node.parameters import ScreenParameters, TrainParameters
from veilboost_initiator.score_options import ScoreOptions

if TYPE_CHECKING:
    from veilboost.simulation import Simulation, Source

# The initiator's options that hold for the participants too, unless they are given their own.
_INHERITED = ("id", "missing", "decimal", "date_order")
_NOT_FOR_SCORING = ("label", "positive", "for_scoring")

_trained_flag = click.option(
    "--from", "trained", type=PATH, required=True, metavar="DIR", help="`simulate train`'s --out."
)


def party_flags(*, labelled: bool, required: bool = True) -> Decorator:
    """Gives the command `initiator`, `participants`, `reading` and `participant_reading`."""
    flags = [
        click.option(
            "--initiator", required=required, metavar="FILE", help="The initiator's file."
        ),
        click.option(
            "--participant",
            "participants",
            multiple=True,
            metavar="FILE",
            help="A participant's file. Repeat it for more.",
        ),
        model_flags(
            DatasetOptions,
            "reading",
            ("for_scoring",) if labelled else _NOT_FOR_SCORING,
            optional=not labelled,
        ),
        model_flags(
            DatasetOptions,
            "participant_reading",
            _NOT_FOR_SCORING,
            prefix="participant_",
            optional=True,
        ),
    ]

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for flag in reversed(flags):
            function = flag(function)
        return function

    return decorate


def sources(
    names: Sequence[str],
    files: Sequence[str],
    reading: Mapping[str, Any],
    participant_reading: Mapping[str, Any],
) -> "list[Source]":
    from veilboost.simulation import Source

    for file in files:
        if not any(mark in file for mark in ":=") and not Path(file).expanduser().exists():
            raise InputError(f"there is no file {file}")
    inherited = {key: reading[key] for key in _INHERITED if key in reading}
    theirs = [inherited | _scoped(participant_reading, name, names) for name in names[1:]]
    return [Source(file, options) for file, options in zip(files, [reading, *theirs], strict=True)]


def _scoped(options: Mapping[str, Any], name: str, names: Sequence[str]) -> dict[str, Any]:
    """One participant's options. A value that starts with "PARTY:" is for that party alone."""

    def own(text: str) -> str | None:
        party, colon, rest = text.partition(":")
        return text if not (colon and party in names) else rest if party == name else None

    scoped: dict[str, Any] = {}
    for key, value in options.items():
        if isinstance(value, dict):
            scoped[key] = {own(column): kind for column, kind in value.items() if own(column)}
        else:
            scoped[key] = list(filter(None, map(own, value))) if type(value) is list else own(value)
    return {key: value for key, value in scoped.items() if value}


@click.group()
def simulate() -> None:
    """Run real nodes on this machine, with mutual TLS on loopback, and stop them afterwards.

    A party is named after its training file. The participants allow whatever is asked, and
    release their feature names.

    --id, --missing, --decimal and --date-order hold for every file, and other reading options
    for the initiator's. Their --participant-... forms hold for the participants' files; start a
    value with PARTY: to mean one of them.
    """


@simulate.command()
@party_flags(labelled=True)
@click.option("--out", type=PATH, required=True, metavar="DIR", help="For the parties' homes.")
@click.option(
    "--validation",
    multiple=True,
    metavar="FILE",
    help="The initiator's validation file, then each participant's unless its first has the rows.",
)
@click.option(
    "--monotone",
    multiple=True,
    metavar="[PARTY:]COLUMN=-1|1",
    callback=assignments,
    help="A monotone constraint, set by whichever party has the column.",
)
@click.option("--selection", metavar="NAME", help="One that `simulate screen` stored under --out.")
@baseline_flag
@prints
@model_flags(TrainOptions, "options")
def train(
    initiator: str,
    participants: tuple[str, ...],
    out: Path,
    reading: dict[str, Any],
    participant_reading: dict[str, Any],
    validation: tuple[str, ...],
    monotone: dict[str, int] | None,
    selection: str | None,
    baseline: bool | None,
    options: dict[str, Any],
) -> Output:
    """Train a model, and keep each party's part of it under --out."""
    from veilboost.simulation import MODEL, simulated

    files = [initiator, *participants]
    if len(validation) not in (0, 1, len(files)):
        raise click.UsageError("give --validation once, or once for each party")
    names, training = _training_sources(files, reading, participant_reading)
    parameters: dict[str, Any] = {
        "model": MODEL,
        "options": options,
        "selection": selection,
        "baseline": baseline,
        "replace": True,
        "validation": "validation" if validation else None,
    }
    validated(TrainParameters, parameters)
    with simulated(out, names) as simulation, progress_bar() as show:
        _add_training(simulation, training)
        _constrain(simulation, monotone or {}, options)
        if validation:
            held_out = [*validation, *participants][: len(files)]
            simulation.add("validation", sources(names, held_out, reading, participant_reading))
            parameters["validation_with"] = simulation.partners("validation")
        job = simulation.run("train", "train", parameters, show)
        simulation.keep(training)
        result = simulation.result(job)
    data = {"job": job.id, "state": job.state, **result, "out": str(out), "parties": names}
    return Output(data, describe_training(result))


@simulate.command()
@_trained_flag
@party_flags(labelled=False)
@click.option("--output", type=PATH, required=True, help="The CSV or Parquet file for the scores.")
@prints
@model_flags(ScoreOptions, "options")
def predict(
    trained: Path,
    initiator: str,
    participants: tuple[str, ...],
    output: Path,
    reading: dict[str, Any],
    participant_reading: dict[str, Any],
    options: dict[str, Any],
) -> Output:
    """Score the initiator's file. Give the participants' files in the order of training."""
    from veilboost.simulation import MODEL, simulated, trained_parties

    check_table(output)
    validated(ScoreOptions, options)
    names = trained_parties(trained)
    scoring = _later_sources(names, [initiator, *participants], reading, participant_reading)
    with simulated(trained, names) as simulation:
        with progress_bar() as show:
            simulation.add("score", simulation.like_training(scoring))
            job = simulation.run("predict", "score", {"model": MODEL, "options": options}, show)
        return deliver_scores(simulation.initiator, job, output)


@simulate.command()
@_trained_flag
@party_flags(labelled=False, required=False)
@click.option("--party", metavar="NAME", help="Whose report. By default the initiator's.")
@page_flag
@prints
def report(
    trained: Path,
    initiator: str | None,
    participants: tuple[str, ...],
    party: str | None,
    output: Path,
    reading: dict[str, Any],
    participant_reading: dict[str, Any],
) -> Output:
    """Write the model's report. With the parties' test files, judge the model on those first."""
    from veilboost.client import Client
    from veilboost.simulation import MODEL, simulated, trained_parties

    check_writable(output)
    names = trained_parties(trained)
    if (party := party or names[0]) not in names:
        raise InputError(f"--party must be one of {', '.join(names)}")
    with Client(trained / names[0]) as client:
        model, label = client.model(MODEL), client.dataset("train").info["label"]["name"]
    if initiator:
        files, reading = [initiator, *participants], reading | {"label": label}
        tests = _later_sources(names, files, reading, participant_reading)
        with simulated(trained, names) as simulation, progress_bar() as show:
            simulation.add("test", simulation.like_training(tests))
            simulation.run("predict", "test", {"model": MODEL, "test": True}, show)
    elif participants or reading or participant_reading:
        raise click.UsageError("a test needs --initiator, the file with its labels")
    with Client(trained / party) as client:
        return deliver_report(client.report(MODEL if party == names[0] else model.job), output)


@simulate.command()
@party_flags(labelled=True)
@click.option(
    "--out", type=PATH, metavar="DIR", help="Keep the parties' homes, for `simulate train --out`."
)
@click.option(
    "--selection", default="selection", show_default=True, metavar="NAME", help="Its stored name."
)
@ranking_flag
@prints
@model_flags(ScreenOptions, "options")
def screen(
    initiator: str,
    participants: tuple[str, ...],
    reading: dict[str, Any],
    participant_reading: dict[str, Any],
    out: Path | None,
    selection: str,
    output: Path | None,
    options: dict[str, Any],
) -> Output:
    """Select the features on which the label depends."""
    from veilboost.simulation import simulated

    parameters = {"selection": selection, "options": options, "replace": True}
    validated(ScreenParameters, parameters)
    if output:
        check_table(output)
    names, training = _training_sources([initiator, *participants], reading, participant_reading)
    homes = nullcontext(str(out)) if out else TemporaryDirectory(prefix="veilboost-")
    with homes as directory, simulated(Path(directory), names) as simulation:
        with progress_bar() as show:
            _add_training(simulation, training)
            job = simulation.run("screen", "train", parameters, show)
        result = simulation.result(job)
        ranking, text = describe_ranking(simulation.initiator, selection, result, output)
    data = {"job": job.id, "state": job.state, **result, **ranking, "parties": names}
    return Output(data, f"{text}\n\n{costs(result)}")


def _later_sources(
    names: Sequence[str], files: Sequence[str], *readings: Mapping[str, Any]
) -> "list[Source]":
    if len(files) != len(names):
        needed = ", ".join(names[1:]) or "nobody"
        raise InputError(f"the model needs one --participant file for each of: {needed}")
    return sources(names, files, *readings)


def _training_sources(
    files: Sequence[str], reading: Mapping[str, Any], participant_reading: Mapping[str, Any]
) -> "tuple[list[str], list[Source]]":
    """With the parties' names."""
    from veilboost.simulation import party_names

    if "label" not in reading:
        raise click.UsageError("Missing option '--label'.")
    names = party_names(files)
    return names, sources(names, files, reading, participant_reading)


def _add_training(simulation: "Simulation", training: "Sequence[Source]") -> None:
    for name, added in zip(simulation.names, simulation.add("train", training), strict=True):
        counts = "{rows_read:,} rows read, {rows_skipped:,} skipped".format(**added.info)
        note(f"{name}: {counts}, {len(added.info['columns']):,} features")


def _constrain(simulation: "Simulation", signs: dict[str, int], options: dict[str, Any]) -> None:
    """Hand each constraint to the party that owns its column."""
    if not signs:
        return
    owned: dict[str, dict[str, int]] = {name: {} for name in simulation.names}
    columns = {
        name: {column["name"].casefold() for column in client.dataset("train").info["columns"]}
        for name, client in zip(simulation.names, simulation.clients, strict=True)
    }
    for given, sign in signs.items():
        owners = [
            (name, column)
            for name in simulation.names
            for column in _scoped({"monotone": [given]}, name, simulation.names).get("monotone", ())
            if column.strip().casefold() in columns[name]
        ]
        if len(owners) != 1:
            cause = "several parties have it: write PARTY:COLUMN" if owners else "no party has it"
            raise InputError(f"--monotone names the feature {given!r}, and {cause}")
        owned[owners[0][0]][owners[0][1]] = sign
    initiator, *others = simulation.names
    own = {column: sign for column, sign in owned[initiator].items() if sign}
    options["monotone_constraints"] = options.get("monotone_constraints", {}) | own
    for name, client in zip(others, simulation.participants, strict=True):
        client.set_policy("train", initiator, monotone=owned[name])
