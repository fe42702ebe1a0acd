"""Population stability: how far a batch's scores have moved from those of the training rows."""

from typing import Literal

import numpy as np
from pydantic import BaseModel

from veilboost_common.arrays import Floats, Integers

Verdict = Literal["stable", "moderate shift", "large shift", "too few rows to judge"]

# Chance alone gives an index of about 9 / rows, which passes 0.1 in one batch of 100 at this size.
_FEWEST_ROWS = 220


class Stability(BaseModel):
    psi: float
    verdict: Verdict
    of_class: str | None  # of several classes, the one whose score moved most
    expected: list[float]  # the training rows' share of each band, from the lowest scores up
    actual: list[float]


def decile_edges(scores: Floats, weights: Floats | None = None) -> Floats:
    """The highest score in each band but the last. Equal scores share a band, so a model with few
    distinct scores has fewer than ten."""
    edges = np.quantile(scores, np.arange(1, 10) / 10, method="inverted_cdf", weights=weights)
    highest = scores.max()
    if edges[-1] == highest:  # many rows share the top score, and they get a band of their own
        edges[edges == highest] = scores.max(where=scores < highest, initial=-np.inf)
    return np.unique(edges[np.isfinite(edges)])


def stability(training: Floats, batch: Floats, classes: list[str] | None) -> Stability:
    """Both are scores, shaped (outputs, rows)."""
    names = classes if classes and len(training) > 1 else [None]
    return max(map(_compare, training, batch, names), key=lambda compared: compared.psi)


def _compare(training: Floats, batch: Floats, name: str | None) -> Stability:
    edges = decile_edges(training)
    before, after = (
        np.bincount(np.searchsorted(edges, scores), minlength=len(edges) + 1)
        for scores in (training, batch)
    )
    expected, actual = _shares(before), _shares(after)
    psi = float(np.sum((actual - expected) * np.log(actual / expected)))
    verdict: Verdict = "stable" if psi < 0.1 else "moderate shift" if psi < 0.25 else "large shift"
    return Stability(
        psi=psi,
        verdict=verdict if len(batch) >= _FEWEST_ROWS else "too few rows to judge",
        of_class=name,
        expected=(before / len(training)).tolist(),
        actual=(after / len(batch)).tolist(),
    )


def _shares(counts: Integers) -> Floats:
    """An empty band counts as half a row, or the index would be infinite."""
    filled = np.maximum(counts, 0.5)
    return filled / filled.sum()
