"""The standard workloads: a binary label, with half of the features at each party."""

from dataclasses import dataclass

import numpy as np
import polars as pl

TEST_ROWS = 20_000
SETTINGS = {"depth": 5, "bins": 32, "learning_rate": 0.3}


@dataclass(frozen=True)
class Workload:
    rows: int
    features: int
    seed: int = 0

    def generate(self):
        """Features as (features, rows) and labels. The last TEST_ROWS rows are for testing."""
        rng, rows = np.random.default_rng(self.seed), self.rows + TEST_ROWS
        values = rng.standard_normal((self.features, rows), dtype=np.float32)
        useful = np.linspace(0, self.features - 1, min(self.features, 20)).astype(int)
        margins = rng.normal(0, 0.45, len(useful)) @ values[useful] - 2
        return values, (rng.random(rows) < 1 / (1 + np.exp(-margins))).astype(np.int8)

    def write(self, folder, values, labels):
        """Writes each party's training and test file, and returns their paths in that order."""
        half, paths = (self.features + 1) // 2, []
        for part, rows in ("train", slice(self.rows)), ("test", slice(self.rows, None)):
            ids = np.arange(len(labels))[rows] * 2654435761 + 10**17
            for party, features in ("bank", range(half)), ("telco", range(half, self.features)):
                columns = {"id": ids} | {f"x{i}": values[i, rows] for i in features}
                if party == "bank":
                    columns["y"] = labels[rows]
                paths.append(folder / f"{party}_{part}.parquet")
                pl.DataFrame(columns).write_parquet(paths[-1], compression="uncompressed")
        return paths


STANDARD = {
    "small": Workload(30_000, 24),
    "medium": Workload(100_000, 200),
    "large": Workload(400_000, 900),
}


def workload_named(name):
    """A standard name, or ROWSxFEATURES."""
    return STANDARD.get(name) or Workload(*map(int, name.split("x")))
