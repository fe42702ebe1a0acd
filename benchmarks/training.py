"""Trains and scores through real nodes, beside pooled XGBoost and, if given, SecretFlow."""

import json
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import xgboost
from sklearn.metrics import roc_auc_score

from proxy import Proxy
from two_processes import parser_with_peer, run_peer
from veilboost.simulation import Source, simulated
from workloads import SETTINGS, Workload, workload_named

PHASES = ("load", "align", "prepare", "trees")


def pooled_xgboost(workload, values, labels, settings):
    rows, pooled = workload.rows, np.ascontiguousarray(values.T)
    matrix = xgboost.QuantileDMatrix(pooled[:rows], labels[:rows], max_bin=settings["bins"])
    parameters = {
        "objective": "binary:logistic",
        "max_depth": settings["depth"],
        "max_bin": settings["bins"],
        "eta": settings["learning_rate"],
    }
    booster, times = xgboost.Booster(parameters, [matrix]), []
    for tree in range(settings["trees"]):
        started = time.perf_counter()
        booster.update(matrix, tree)
        times.append(time.perf_counter() - started)
    auc = roc_auc_score(labels[rows:], booster.inplace_predict(pooled[rows:]))
    return {"tree_s": float(np.median(times)), "auc": auc}


def add_files(simulation, name, paths):
    options = {"id": "id", "label": "y"}, {"id": "id"}
    simulation.add(name, [Source(str(p), o) for p, o in zip(paths, options, strict=True)])


def train(simulation, dataset, settings):
    parameters = {"model": "model", "options": settings, "replace": True}
    return simulation.result(simulation.run("train", dataset, parameters, None))


def summarise(result):
    theirs, trees = result["participants"]["telco"], result["trees"]
    cpu = {p: result["cpu_seconds"][p] + theirs["cpu_seconds"][p] for p in PHASES}
    return {
        "tree_s": result["seconds"]["trees"] / trees,
        "tree_cpu_s": cpu["trees"] / trees,
        "tree_MB": result["bytes"]["trees"] / trees / 1e6,
        "wall_s": {phase: result["seconds"][phase] for phase in PHASES},
        "cpu_s": cpu,
        "MB": {phase: result["bytes"][phase] / 1e6 for phase in PHASES},
        "peak_MB": {p: [n["peak_memory"][p] >> 20 for n in (result, theirs)] for p in PHASES},
    }


def show(name, figures):
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.4g}"))
    print(name, json.dumps(rounded), flush=True)


def run(name, arguments, folder):
    workload = workload_named(name)
    settings = SETTINGS | {"trees": arguments.trees} | arguments.options
    values, labels = workload.generate()
    paths = workload.write(folder, values, labels)
    pooled, peer = pooled_xgboost(workload, values, labels, settings), None
    del values
    show(f"{name} xgboost", pooled)
    if arguments.peer:
        shape = workload.rows, workload.features, 2, settings["depth"], settings["bins"]
        peer = min(run_peer(arguments.peer, "peer_secretflow.py", *shape)["wall_per_tree"])
        show(f"{name} secretflow", {"tree_s": peer})

    with ExitStack() as stack:
        simulation = stack.enter_context(simulated(folder / "nodes", ["bank", "telco"]))
        add_files(simulation, "warm-up", warm_up_files(folder))
        for search in arguments.search:  # a running node has its kernels loaded
            train(simulation, "warm-up", settings | {"trees": 1, "split_search": search})
        if arguments.link:
            card = simulation.participants[0].home.card
            proxy = stack.enter_context(Proxy(card.address, *arguments.link))
            moved = card.model_copy(update={"address": proxy.address})
            simulation.initiator.home.trust(moved, replace=True)
        add_files(simulation, "test", paths[2:])
        for search in arguments.search:
            simulation.load_seconds = 0
            add_files(simulation, "train", paths[:2])  # anew, so that nothing is cached
            figures = summarise(train(simulation, "train", settings | {"split_search": search}))
            scores = simulation.initiator.predict("model", "test", simulation.partners("test"))
            figures["auc"] = roc_auc_score(labels[workload.rows :], scores["score"])
            figures["times_xgboost"] = figures["tree_s"] / pooled["tree_s"]
            figures["prepare_in_xgboost_trees"] = figures["wall_s"]["prepare"] / pooled["tree_s"]
            if peer:
                figures["faster_than_secretflow"] = peer / figures["tree_s"]
            again = train(simulation, "train", settings | {"split_search": search, "trees": 1})
            figures["second_job_prepare_s"] = again["seconds"]["prepare"]
            figures["disk_MB"] = {
                part: sum(file.stat().st_size for file in folder.rglob(f"{part}.npy")) / 1e6
                for part in ("planes", "hint")
            }
            show(f"{name} {search}", figures)


def warm_up_files(folder):
    (folder / "warm-up").mkdir()
    workload = Workload(3000, 60)
    return workload.write(folder / "warm-up", *workload.generate())[:2]


def main():
    parser = parser_with_peer(__doc__)
    parser.add_argument(
        "workloads", nargs="*", default=["small", "medium", "large"], help="names or ROWSxFEATURES"
    )
    parser.add_argument("--trees", type=int, default=10)
    parser.add_argument("--search", nargs="+", default=["sealed", "open"])
    parser.add_argument("--options", type=json.loads, default={}, help="training options, as JSON")
    parser.add_argument("--link", nargs=2, type=float, metavar=("MBIT_S", "ROUND_TRIP_MS"))
    arguments = parser.parse_args()
    for name in arguments.workloads:
        with tempfile.TemporaryDirectory() as folder:
            run(name, arguments, Path(folder))


if __name__ == "__main__":
    main()
