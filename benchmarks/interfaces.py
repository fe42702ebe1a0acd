"""Times each operation through the command line, the Python client and the raw RPCs.

A cell is wall seconds, then the CPU seconds of the caller and both nodes together. The nodes are
serving and warm. Each interface adds its data sets anew, so no bins or hints are reused.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from scoring import nodes_cpu_seconds
from training import add_files
from veilboost.simulation import simulated
from veilboost_common.node.transport import dial
from veilboost_common.wire import operator_pb2 as pb
from veilboost_common.wire import operator_pb2_grpc as stubs
from workloads import Workload

OPTIONS = {"trees": 2, "validation_fraction": 0.2}
READING = {"id": "id", "label": "y"}
PARTNERS = {"telco": "data"}
# A partner's first online call tags all its ids, which benchmarks/scoring.py times.
ONLINE, ONLINE_ROWS = {"telco": "online"}, 1000


def sparse(column):
    return pl.when(column > 2.3).then(column).when(column > -1).then(0)


def categorical(column):
    return pl.format("level {}", (column.exp() * 30).round().cast(pl.Int32))


SHAPES = {
    "small": (Workload(3000, 20), None),
    "larger": (Workload(100_000, 60), None),
    "sparse": (Workload(20_000, 200), sparse),
    "categorical": (Workload(20_000, 20), categorical),
    "wide": (Workload(2000, 1000), None),
    "tall": (Workload(500_000, 4), None),
}


def veilboost(*words):
    command = [sys.executable, "-m", "veilboost", *map(str, words)]
    subprocess.run(command, check=True, capture_output=True)


def flags(values):
    return [word for name, value in values.items() for word in (f"--{name}", value)]


def command_line(bank, file, row):
    def run(*words):
        return lambda: veilboost(*words, "--home", bank.home.path)

    data, out = ("data", "--with", "telco:data"), ("--output", file.with_name("output.csv"))
    values = [f"{name}={'' if value is None else value}" for name, value in row.items()]
    return {
        "add": run("dataset", "add", "data", file, *flags(READING), "--replace"),
        "align": run("align", *data, *out),
        "screen": run("screen", *data, "--selection", "s", "--replace"),
        "train": run("train", *data, "--model", "m", "--replace", *flags(OPTIONS)),
        "predict": run("predict", "m", *data, *out),
        "score": run("score", "m", "--id", row["id"], "--with", "telco:online", *values),
        "report": run("report", "m", "--output", file.with_name("report.html")),
        "list jobs": run("jobs"),
        "list data": run("dataset", "list"),
    }


def python_client(bank, file, row):
    return {
        "add": lambda: bank.add_dataset("data", file, replace=True, **READING),
        "align": lambda: bank.align("data", PARTNERS),
        "screen": lambda: bank.screen("data", PARTNERS, selection="s", replace=True),
        "train": lambda: bank.train("data", PARTNERS, model="m", replace=True, **OPTIONS),
        "predict": lambda: bank.predict("m", "data", PARTNERS),
        "score": lambda: bank.score("m", row["id"], row, ONLINE),
        "report": lambda: bank.report("m"),
        "list jobs": bank.jobs,
        "list data": bank.datasets,
    }


def raw_rpcs(bank, file, row):
    home = bank.home
    pinned, own = home.card.certificate.encode(), home.credential("operator")
    channel = dial(home.settings.listen, pinned, own, home.settings.stall_seconds, -1)
    operator, queue = stubs.OperatorStub(channel), stubs.QueueStub(channel)
    operator.GetStatus(pb.GetStatusRequest())

    def job(kind, **parameters):
        partners = [pb.Partner(name="telco", dataset="data")]
        id = queue.SubmitJob(
            pb.SubmitJobRequest(kind=kind, dataset="data", partners=partners, parameters=parameters)
        ).job.id
        *_, last = operator.WatchJob(pb.WatchJobRequest(id=id))
        if last.job.state != "done":
            raise RuntimeError(last.job.error)
        return pb.ReadOutputRequest(id=id)

    reading = READING | {"id": ["id"]}
    added = pb.AddDatasetRequest(name="data", source=str(file), options=reading, replace=True)
    online = [pb.Partner(name="telco", dataset="online")]
    scored = pb.ScoreRequest(model="m", id=[row["id"]], partners=online, values=row)
    return {
        "add": lambda: operator.AddDataset(added),
        "align": lambda: list(queue.ReadOutput(job("align", export=True))),
        "screen": lambda: job("screen", selection="s", replace=True),
        "train": lambda: job("train", model="m", replace=True, options=OPTIONS),
        "predict": lambda: list(queue.ReadOutput(job("predict", model="m"))),
        "score": lambda: queue.Score(scored),
        "report": lambda: operator.GetReport(pb.GetReportRequest(model="m")),
        "list jobs": lambda: operator.ListJobs(pb.ListJobsRequest()),
        "list data": lambda: operator.ListDatasets(pb.ListDatasetsRequest()),
    }


INTERFACES = {"command": command_line, "client": python_client, "RPC": raw_rpcs}


def timed(call):
    def clocks():
        return np.array([time.perf_counter(), sum(os.times()[:4]) + nodes_cpu_seconds()])

    before = clocks()
    call()
    return "{:8.3f} {:6.2f}".format(*clocks() - before)


def write(shape, folder):
    """Both parties' CSV files, which is what users most often bring."""
    (workload, recode), files = SHAPES[shape], []
    for path in workload.write(folder, *workload.generate())[:2]:
        table = pl.read_parquet(path)
        if recode:
            names = [name for name in table.columns if name.startswith("x")]
            table = table.with_columns(**{name: recode(pl.col(name)) for name in names})
        files.append(folder / f"{path.stem}.csv")
        table.write_csv(files[-1], float_precision=4)
    return files


def measure(simulation, files):
    """By interface, each operation's cell."""
    bank, (telco,) = simulation.initiator, simulation.participants
    own, theirs = (pl.read_csv(file, n_rows=ONLINE_ROWS, infer_schema=False) for file in files)
    row = own.drop("y").row(0, named=True)
    telco.add_dataset("online", theirs, id="id", allow="bank", replace=True)
    columns = {}
    for name, interface in INTERFACES.items():
        add_files(simulation, "data", files)
        columns[name] = {}
        for operation, call in interface(bank, files[0], row).items():
            if operation == "score":  # a new model's first call opens a session
                bank.score("m", row["id"], row, ONLINE)
            columns[name][operation] = timed(call)
    return columns


def simulate(files, folder):
    parties, out = ("--initiator", files[0], "--participant", files[1]), folder / "simulated"
    commands = {
        "screen": flags(READING),
        "train": [*flags(READING | OPTIONS), "--out", out],
        "predict": ["--from", out, "--output", folder / "scores.csv"],
    }
    for name, words in commands.items():
        cell = timed(lambda: veilboost("simulate", name, *parties, *words))  # noqa: B023
        print(f"{'simulate ' + name:24}{cell}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    shapes = parser.parse_args().shapes
    with tempfile.TemporaryDirectory() as name:
        small = write("small", folder := Path(name))
        with simulated(folder / "nodes", ["bank", "telco"]) as simulation:
            measure(simulation, small)  # loads the kernels
            print(f"{'--help':24}{timed(lambda: veilboost('--help'))}")
            simulate(small, folder)
            for shape in shapes:
                workload, columns = SHAPES[shape][0], measure(simulation, write(shape, folder))
                print(f"\n{shape}, {workload.rows:,} × {workload.features:,}")
                print(" " * 24 + "".join(f"{name:>15}" for name in columns))
                for operation in columns["RPC"]:
                    cells = "".join(column[operation] for column in columns.values())
                    print(f"{operation:24}{cells}", flush=True)


if __name__ == "__main__":
    main()
