"""Made-up customers of two banks, whose risk of default depends on what each bank knows."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

ID, LABEL = "customer", "defaulted"
_CUSTOMERS = {"train": 12_000, "test": 5_000}
_SHARE_AT_EACH_BANK = 0.92


def write_banks(folder: Path, banks: Sequence[str]) -> dict[str, list[Path]]:
    """Both banks' files for "train" and "test". Each lacks some of the other's customers."""
    folder.mkdir(parents=True, exist_ok=True)
    random, first = np.random.default_rng(0), 0
    files = {part: [folder / f"{bank}-{part}.csv" for bank in banks] for part in _CUSTOMERS}
    for part, count in _CUSTOMERS.items():
        for file, table in zip(files[part], _customers(random, first, count), strict=True):
            table[random.permutation(count)[: int(count * _SHARE_AT_EACH_BANK)]].write_csv(file)
        first += count
    return files


def _customers(random: np.random.Generator, first: int, count: int) -> list[pl.DataFrame]:
    wealth, strain = random.normal(size=(2, count))
    age = random.integers(21, 75, count)
    income = np.exp(10.6 + 0.4 * wealth + random.normal(0, 0.2, count))
    debt_ratio = np.clip(0.3 + 0.05 * strain + random.normal(0, 0.12, count), 0, 1)
    card_use = 1 / (1 + np.exp(0.4 - strain - random.normal(0, 0.6, count)))
    late = random.poisson(np.exp(-1 + 0.8 * strain))
    savings = np.exp(8 + 0.7 * wealth - 0.4 * strain + random.normal(0, 0.8, count))
    risk = -3.6 - 0.55 * wealth + 3 * debt_ratio - 0.02 * (age - 45) + 0.55 * np.minimum(late, 4)
    risk += 1.3 * (card_use > 0.7) + 0.8 * (savings < 1200)
    ids = [f"C{number:06d}" for number in range(first, first + count)]
    north = {
        ID: ids,
        "age": age,
        "income": income.round(-2),
        "debt_ratio": debt_ratio.round(3),
        "housing": random.choice(["rents", "owns", "mortgage"], count),
        LABEL: (risk + random.logistic(size=count) > 0).astype(int),
    }
    south = {
        ID: ids,
        "card_use": card_use.round(3),
        "late_payments": late,
        "savings": np.where(random.random(count) < 0.1, np.nan, savings.round()),
        "months_as_customer": random.integers(1, 240, count),
    }
    return [pl.DataFrame(columns, nan_to_null=True) for columns in (north, south)]
