"""Screening's accuracy, its speed from Parquet files, and what it does to a whole training job."""

import argparse
import importlib.util
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pyarrow
import pyarrow.parquet
from scipy import optimize, signal, special, stats
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from training import add_files, show, train
from veilboost.simulation import simulated
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.screening.engine import screen
from veilboost_common.screening.labels import Label, rows_to_test
from veilboost_common.screening.sources import LocalSource
from veilboost_common.screening_options import ScreenOptions
from workloads import SETTINGS, STANDARD, Workload

METHODS = {
    "ranks": {},
    "iv": {"method": "iv"},
    "dcov": {"method": "dcov"},
    "dcov-case-control": {"method": "dcov", "sampling": "case-control"},
}
BLOCK = 10  # columns that correlate
MOST_GENERATED = 10_000  # columns, for `speed`
MARGINAL = 12  # of the 16 signals; the other four are two XOR pairs


def generate(seed, rows, features):
    """Labels with 5% events, columns as (features, rows), and the places of the signals.

    There are three each of linear, U-shaped, periodic and step signals. Columns are normal,
    heavy-tailed, missing in a tenth, rare flags, mostly zero or constant.
    """

    def block(number):
        noise = np.random.default_rng([seed, number + 1]).standard_normal((BLOCK, rows))
        noise[1:] *= 0.75**0.5
        return signal.lfilter([1], [1, -0.5], noise, axis=0)

    rng = np.random.default_rng(seed)
    active = rng.choice(features // BLOCK, 16, replace=False)
    x = np.array([block(number)[0] for number in active])
    effects = [x[:3], abs(x[3:6]), np.sin(3 * x[6:9]), x[9:12] > 1, np.sign(x[12::2] * x[13::2])]
    margins = 0.4 * stats.zscore(np.vstack(effects), axis=1).sum(0)
    base = optimize.brentq(lambda base: special.expit(base + margins).mean() - 0.05, -40, 40)
    labels = (rng.random(rows) < special.expit(base + margins)).astype(np.int64)
    columns = np.zeros((features, rows))
    for number, out in enumerate(columns.reshape(-1, BLOCK, rows)):
        kind = number % (3 if number in active else 6)
        if kind < 5:
            x = block(number)
            if kind == 2:
                x[np.random.default_rng([seed, number + 1, 1]).random(x.shape) < 0.1] = np.nan
            shape = {
                1: lambda x: np.sinh(3 * x),
                3: lambda x: x > 2.8,
                4: lambda x: (x - 2).clip(0),
            }
            out[:] = shape.get(kind, np.asarray)(x)
    return labels, columns, active * BLOCK


class Columns:
    def __init__(self, columns):
        self.columns, self.rows = columns, columns.shape[1]
        self.features = {str(at): "number" for at in range(len(columns))}

    def numbers(self, name):
        return self.columns[int(name)]


def twin(columns, labels, method):
    """The plaintext twin, which the tests hold equal to the secure job: its picks and its tests."""
    source = LocalSource(AlignedTable(Columns(columns), "", np.arange(len(labels))))
    outcome = screen([source], Label("binary", labels), ScreenOptions(**METHODS[method]))
    return np.array(source.names, int)[outcome.selected[0]], outcome.findings[0].tests


def judge(picked, signals):
    """A pick is false if its block has no signal."""
    false = int((~np.isin(picked // BLOCK, signals // BLOCK)).sum())
    found = int(np.isin(signals[:MARGINAL], picked).sum())
    return {"found": found, "false": false, "picked": len(picked)}


def load_prototype(path):
    specification = importlib.util.spec_from_file_location("prototype", path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def accuracy(arguments):
    runs = {method: [] for method in arguments.methods}
    for seed in range(arguments.runs or 5):
        labels, columns, signals = generate(seed, arguments.rows or 20_000, arguments.features[0])
        for method, results in runs.items():
            picked, tests = twin(columns, labels, method)
            results.append(judge(picked, signals) | {"tests": tests})
            show(f"seed {seed} {method}", results[-1])
            if arguments.prototype and method == "dcov-case-control":
                prototype = load_prototype(arguments.prototype)
                rows = rows_to_test(Label("binary", labels), ScreenOptions(**METHODS[method]))
                p_values, tests = prototype.screen_halving(columns[:, rows].T, 1.0 * labels[rows])
                theirs = prototype.bh(p_values)
                differing = {"tests": tests, "differing": len(np.setxor1d(picked, theirs))}
                show(
                    f"seed {seed} prototype on the same sample", judge(theirs, signals) | differing
                )
    for method, results in runs.items():
        recall = np.mean([result["found"] / MARGINAL for result in results])
        rate = np.mean([result["false"] / max(result["picked"], 1) for result in results])
        show(method, {"recall": recall, "false_discovery_rate": rate})


def shuffled(arguments):
    labels, columns, _ = generate(0, arguments.rows or 20_000, arguments.features[0])
    rng, runs = np.random.default_rng(1), arguments.runs or 100
    for method in arguments.methods:
        hits = sum(len(twin(columns, rng.permutation(labels), method)[0]) > 0 for _ in range(runs))
        show(method, {"runs": runs, "selected_anything": hits})


def write_files(folder, rows, features, prototype):
    """Returns the signals, and the prototype's time on columns that are already in memory."""
    labels, columns, signals = generate(0, rows, min(features, MOST_GENERATED))
    # Further columns are views of these, slid along the rows so that they lose their signals.
    laps, sources = np.divmod(np.arange(features - len(columns)), len(columns) - 1)
    cells = columns.reshape(-1)
    columns = [*columns, *(cells[start : start + rows] for start in sources * rows + laps + 1)]
    ids = {"id": np.arange(rows)}
    pl.DataFrame(ids | {"y": labels}).write_parquet(folder / "bank.parquet")
    named = {f"x{at}": column for at, column in enumerate(columns)}
    # Unlike Polars, it encodes one column at a time, so a table of views need not fit in memory.
    pyarrow.parquet.write_table(
        pyarrow.table(ids | named), folder / "telco.parquet", use_dictionary=False
    )
    if not prototype:
        return signals, None
    prototype, wall, cpu = load_prototype(prototype), time.perf_counter(), time.process_time()
    with threadpool_limits(1):  # its products are so small that threads would slow it
        prototype.bh(prototype.screen(columns, 1.0 * labels))
    return signals, {"wall_s": time.perf_counter() - wall, "cpu_s": time.process_time() - cpu}


def children_cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def simulate_screen(folder, options):
    """The command's result and costs. Its memory is that of its largest process, with and without
    the pages of mapped files, which the system takes back when it needs them."""
    command = [sys.executable, "-m", "veilboost", "simulate", "screen", "--json"]
    command += ["--initiator", folder / "bank.parquet", "--participant", folder / "telco.parquet"]
    command += ["--id=id", "--label=y", *(f"--{name}={value}" for name, value in options.items())]
    started, cpu, peaks = time.perf_counter(), children_cpu_seconds(), np.zeros(2)
    with (folder / "result.json").open("w") as file, psutil.Popen(command, stdout=file) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for one in process, *process.children(recursive=True):
                    memory = one.memory_info()
                    peaks = np.maximum(peaks, [memory.rss, memory.rss - memory.shared])
            time.sleep(0.1)
    wall = time.perf_counter() - started
    result = json.loads((folder / "result.json").read_text())
    return result, {
        "wall_s": wall,
        "cpu_s": children_cpu_seconds() - cpu,
        "phases_s": result["seconds"],
        "MB": result["bytes"]["total"] / 1e6,
        "resident_and_private_MB": (peaks / 1e6).tolist(),
        "secure_tests": result["secure_tests"],
    }


def speed(arguments):
    for features in arguments.features:
        with tempfile.TemporaryDirectory() as name:
            shape, folder = (arguments.rows or 20_000, features), Path(name)
            # In another process, which gives all of its memory back.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                signals, plain = pool.submit(
                    write_files, folder, *shape, arguments.prototype
                ).result()
            for method in arguments.methods:
                result, costs = simulate_screen(folder, METHODS[method])
                picked = np.array([int(name[1:]) for name in result["selected"]["telco"]], int)
                if plain and method == "ranks":
                    costs |= {"prototype": plain, "ratio": costs["wall_s"] / plain["wall_s"]}
                show(f"{shape[0]}x{features} {method}", costs | judge(picked, signals))


def whole_job(arguments):
    large = STANDARD["large"]
    workload = Workload(arguments.rows or large.rows, large.features)
    settings = SETTINGS | {"trees": arguments.trees}
    with tempfile.TemporaryDirectory() as name, simulated(Path(name), ["bank", "telco"]) as nodes:
        values, labels = workload.generate()
        paths = workload.write(Path(name), values, labels)
        del values
        add_files(nodes, "train", paths[:2])
        add_files(nodes, "test", paths[2:])
        show("reading the files", {"wall_s": nodes.load_seconds})

        def report(title, *results):
            job = nodes.run("predict", "test", {"model": "model"}, None)
            figures = {
                "wall_s": [result["seconds"]["total"] for result in results],
                "MB": [result["bytes"]["total"] / 1e6 for result in results],
                "auc": roc_auc_score(
                    labels[workload.rows :], nodes.initiator.output(job.id)["score"]
                ),
            }
            show(title, figures)

        nodes.load_seconds = 0
        screened = nodes.result(nodes.run("screen", "train", {"selection": "few"}, None))
        show("selected", {party: len(names) for party, names in screened["selected"].items()})
        parameters = {"model": "model", "options": settings, "selection": "few"}
        trained = nodes.result(nodes.run("train", "train", parameters, None))
        report("screening, then training", screened, trained)
        report("training on every feature", train(nodes, "train", settings))


if __name__ == "__main__":
    parts = {"accuracy": accuracy, "shuffled": shuffled, "speed": speed, "whole-job": whole_job}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--rows", type=int, help="20,000, or 400,000 for whole-job")
    parser.add_argument(
        "--features", type=int, nargs="+", default=[10_000], help="speed takes more"
    )
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["ranks"])
    parser.add_argument("--runs", type=int, help="5 for accuracy, and 100 for shuffled")
    parser.add_argument("--trees", type=int, default=50, help="for whole-job")
    parser.add_argument("--prototype", type=Path, help="a plaintext screening.py to compare with")
    given = parser.parse_args()
    parts[given.part](given)
