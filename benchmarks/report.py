"""The report's time and size beside ten trees, and what reasons add to scoring.

    python benchmarks/report.py [WORKLOAD] [--trees 500] [--validation-fraction 0.2]

Ten trees are trained through real nodes and then repeated up to --trees, since the page's cost
depends on the number of nodes and not on what they hold.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from veilboost_common.node.home import Home
from veilboost_common.node.state import Node
from veilboost_initiator.model import Model
from veilboost_initiator.report.evidence import evidence_of
from workloads import SETTINGS, workload_named

TRAINED = 10


def veilboost(*words):
    """The command's JSON, with the wall and CPU time of it and its nodes."""
    started, cpu = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "veilboost", *map(str, words), "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu
    return json.loads(done.stdout), time.perf_counter() - started, cpu


def lengthen(home, trees):
    node = Node(Home(home))
    label = node.models.get("model")
    model, evidence = node.models.load(label.job, Model), evidence_of(node, label.job)
    model.rounds *= trees // TRAINED
    node.models.put(label.job, "model", model, label.summary, complete=True)
    if baseline := evidence.baseline():
        baseline.rounds *= trees // TRAINED
        evidence.save_baseline(baseline)
    node.store.close()


def measure(folder, workload, trees, fraction):
    bank, telco, *tests = workload.write(folder, *workload.generate())
    out, page = folder / "out", folder / "report.html"
    settings = SETTINGS | {"trees": TRAINED, "validation_fraction": fraction, "out": out}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    files = ["--initiator", bank, "--participant", telco]
    trained, *_ = veilboost("simulate", "train", *files, "--id=id", "--label=y", *flags)
    parties = [trained, *trained["participants"].values()]
    for phase, what in (("trees", "ten trees"), ("report", "report data and baseline in train")):
        cpu = sum(party["cpu_seconds"].get(phase, 0) for party in parties)
        print(f"{what}: {trained['seconds'][phase]:.2f} s, {cpu:.2f} CPU s")

    scoring = ["--initiator", tests[0], "--participant", tests[1], "--output", folder / "out.csv"]
    for reasons in (0, 4):
        scored, *_ = veilboost("simulate", "predict", "--from", out, *scoring, "--reasons", reasons)
        cpu = scored["cpu_seconds"]["score"]
        print(f"scoring {scored['rows']:,} rows with {reasons} reasons: {cpu:.3f} initiator CPU s")

    lengthen(out / bank.stem, trees)
    _, wall, cpu = veilboost("simulate", "report", "--from", out, "--output", page)
    size = page.stat().st_size / 1e6
    print(f"report of {trees} trees, with start-up: {wall:.2f} s, {cpu:.2f} CPU s, {size:.2f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="400000x24", type=workload_named)
    parser.add_argument("--trees", type=int, default=500)
    parser.add_argument("--validation-fraction", type=float, default=0.2)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        measure(Path(directory), given.workload, given.trees, given.validation_fraction)
