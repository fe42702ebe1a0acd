"""Scores through real nodes: online at 1 and 16 clients, also during training, and in a batch
beside XGBoost's pooled prediction."""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import xgboost

from training import add_files, show, train
from veilboost.simulation import simulated
from workloads import workload_named

SETTINGS = {"trees": 100, "depth": 4}


def nodes_cpu_seconds():
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


def online(score, rows, clients, seconds):
    """Each client calls again as soon as it is answered."""

    def keep_calling(client):
        times = []
        while (started := time.perf_counter()) < deadline:
            score(rows[(client + clients * len(times)) % len(rows)])
            times.append(time.perf_counter() - started)
        return times

    cpu, deadline = nodes_cpu_seconds(), time.perf_counter() + seconds
    with ThreadPoolExecutor(clients) as pool:
        times = np.concatenate(list(pool.map(keep_calling, range(clients))))
    return {
        "calls": len(times),
        "p50_ms": 1e3 * np.median(times),
        "p99_ms": 1e3 * np.percentile(times, 99),
        "per_s": len(times) / (time.perf_counter() - deadline + seconds),
        "nodes_cpu_ms": 1e3 * (nodes_cpu_seconds() - cpu) / len(times),
    }


def pooled_prediction(values, labels):
    """The least wall and CPU seconds of three runs, on all cores."""
    parameters = {"objective": "binary:logistic", "max_depth": SETTINGS["depth"], "eta": 0.1}
    pooled = np.ascontiguousarray(values.T)
    matrix = xgboost.QuantileDMatrix(pooled, labels, max_bin=32)
    booster, times = xgboost.train(parameters | {"max_bin": 32}, matrix, SETTINGS["trees"]), []
    for _ in range(3):
        wall, cpu = time.perf_counter(), time.process_time()
        booster.inplace_predict(pooled)
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return np.min(times, axis=0)


def batch(simulation, pooled):
    runs = []
    for _ in range(3):
        result = simulation.result(simulation.run("predict", "train", {"model": "model"}, None))
        both = result, result["participants"]["telco"]
        runs.append((result["seconds"]["score"], sum(one["cpu_seconds"]["score"] for one in both)))
    least = np.min(runs, axis=0)
    return {
        "rows": result["scored"],
        "wall_and_cpu_s": least.tolist(),
        "xgboost_s": pooled.tolist(),
        "times_xgboost": (least / pooled).tolist(),
        "MB": result["bytes"]["score"] / 1e6,
    }


def run(arguments, folder):
    workload = workload_named(arguments.workload)
    values, labels = workload.generate()
    paths = workload.write(folder, values, labels)
    pooled = pooled_prediction(values[:, : workload.rows], labels[: workload.rows])
    rows = pl.read_parquet(paths[0]).drop("y").head(5000).to_dicts()
    with simulated(folder / "nodes", ["bank", "telco"]) as simulation:
        bank, partners = simulation.initiator, simulation.partners("train")
        add_files(simulation, "train", paths[:2])
        train(simulation, "train", SETTINGS)
        show("batch", batch(simulation, pooled))

        def score(row, **options):
            if bank.score("model", row["id"], row, partners, **options).status != "ok":
                raise RuntimeError("a common id was unmatched")

        started, cpu = time.perf_counter(), nodes_cpu_seconds()
        score(rows[0])
        first = {"s": time.perf_counter() - started, "nodes_cpu_s": nodes_cpu_seconds() - cpu}
        show(f"first call, tagging {workload.rows:,} ids", first)
        online(score, rows, 16, 1)  # opens the other sessions
        for clients in 1, 16:
            show(f"online, {clients} at once", online(score, rows, clients, arguments.seconds))
        explained = online(lambda row: score(row, reasons=4), rows, 1, arguments.seconds)
        show("online with reasons, 1 at once", explained)

        endless = {"trees": 10_000, "depth": 5, "learning_rate": 0.001}
        job = bank.submit("train", "train", partners, {"model": "other", "options": endless})
        next(state for state in bank.watch(job.id) if state.done or state.ended)
        for clients in 1, 16:
            figures = online(score, rows, clients, arguments.seconds)
            del figures["nodes_cpu_ms"]  # training's is in it
            show(f"online during training, {clients} at once", figures)
        if bank.cancel(job.id).state != "cancelled":
            raise RuntimeError("the training job ended before the measurement did")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="small", help="a name or ROWSxFEATURES")
    parser.add_argument("--seconds", type=float, default=10, help="for each online measurement")
    with tempfile.TemporaryDirectory() as folder:
        run(parser.parse_args(), Path(folder))


if __name__ == "__main__":
    main()
