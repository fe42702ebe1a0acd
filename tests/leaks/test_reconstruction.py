"""A small run of the benchmark that estimates the partner's bins from the initiator's view."""

import json
import subprocess
import sys
from pathlib import Path

BENCHMARK = Path(__file__).resolve().parents[2] / "benchmarks" / "reconstruction.py"


def test_an_unused_feature_is_rebuilt_under_open_and_at_chance_under_sealed():
    command = [sys.executable, BENCHMARK, "--rows", "1024", "--trees", "14", "--gamma", "6"]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    found = {(record["search"], record["feature"]): record for record in map(json.loads, lines)}
    opened, sealed = found["open", "unused"], found["sealed", "unused"]
    assert opened["splits"] == sealed["splits"] == 0
    assert opened["exact_bin"] > 0.5
    # Both bounds are six standard deviations.
    assert sealed["exact_bin"] < sealed["chance"] + 0.033
    assert abs(sealed["correlation"]) < 0.19
    assert found["sealed", "used"]["correlation"] > 0.5
