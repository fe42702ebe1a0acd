"""Time and memory of adding a data set, against Polars' bare read of the same file.

    python benchmarks/reading.py [CASE ...]

Each read runs in a fresh process, and the better of two is kept. Memory is that process's peak,
less what it held after its imports.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import polars as pl

from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.datasets.rows import RowsTable
from veilboost_common.datasets.snapshot import Snapshot, create_snapshot

# Name: rows, columns, cells, format.
CASES = {
    "csv": (400_000, 450, "float64", "csv"),
    "csv-integers": (400_000, 450, "integer", "csv"),
    "parquet": (400_000, 450, "float64", "parquet"),
    "screening": (20_000, 10_000, "float32", "parquet"),
    "wide": (200, 20_000, "float64", "csv"),
    "widest": (200, 100_000, "float32", "parquet"),
    "long": (10_000_000, 5, "float64", "csv"),
}


def write_case(path: Path, rows: int, columns: int, cells: str) -> int:
    """Returns the table's size in memory."""
    random = np.random.default_rng(0)

    def column() -> np.ndarray:
        if cells == "integer":
            return random.integers(0, 100_000, rows)
        return random.standard_normal(rows).round(6).astype(cells)

    ids = "C" + pl.Series(random.permutation(rows) + 10**9).cast(pl.String)
    frame = pl.DataFrame({"id": ids} | {f"x{at}": column() for at in range(columns)})
    (frame.write_csv if path.suffix == ".csv" else frame.write_parquet)(path)
    return int(frame.estimated_size())


def peak_bytes() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, ru_maxrss starts at the parent's peak
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def measure(how: str, path: Path) -> dict[str, float]:
    before, wall, cpu = peak_bytes(), time.perf_counter(), time.process_time()
    if how == "bare":
        (pl.read_csv if path.suffix == ".csv" else pl.read_parquet)(path)
    elif how == "add":
        create_snapshot(str(path), DatasetOptions(id=["id"]), path.parent / "snapshot")
    else:
        snapshot = Snapshot(path.parent / "snapshot")
        for name in snapshot.features:
            snapshot.numbers(name).max()
    return {
        "wall": time.perf_counter() - wall,
        "cpu": time.process_time() - cpu,
        "bytes": peak_bytes() - before,
    }


def best_of_two(how: str, path: Path) -> dict[str, float]:
    runs = []
    for _ in range(2):
        if how == "add":
            shutil.rmtree(path.parent / "snapshot", ignore_errors=True)
        output = subprocess.check_output([sys.executable, __file__, "--measure", how, str(path)])
        runs.append(json.loads(output))
    return {key: min(run[key] for run in runs) for key in runs[0]}


def run_case(name: str) -> None:
    rows, columns, cells, suffix = CASES[name]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"table.{suffix}")
        size = write_case(path, rows, columns, cells)
        bare, add, scan = (best_of_two(how, path) for how in ("bare", "add", "scan"))
    times = ", ".join(
        f"{clock} {add[clock]:.2f} s against {bare[clock]:.2f} s ({add[clock] / bare[clock]:.1f}x)"
        for clock in ("wall", "cpu")
    )
    print(
        f"{name}, {rows:,} x {columns:,}: {times}; memory {add['bytes'] / 1e6:.0f} MB "
        f"({add['bytes'] / size:.1f}x the table; bare read {bare['bytes'] / size:.1f}x); "
        f"opening and reading every column {scan['wall']:.2f} s",
        flush=True,
    )


def online_row() -> None:
    row = {f"x{at}": [at / 7 if at % 2 else str(at / 7)] for at in range(40)}
    words = {f"c{at}": ["married"] for at in range(10)}

    def read() -> None:
        table = RowsTable(row | words)
        for name in row:
            table.numbers(name)
        for name in words:
            table.categories(name)

    seconds = min(timeit.repeat(read, number=200)) / 200
    print(f"online, one row of 40 numbers and 10 categories: {seconds * 1e6:.0f} microseconds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}, online")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure(arguments.measure[0], Path(arguments.measure[1]))))
        return
    for name in arguments.cases or [*CASES, "online"]:
        online_row() if name == "online" else run_case(name)


if __name__ == "__main__":
    main()
