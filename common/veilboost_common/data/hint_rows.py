"""B A: the product of a participant's candidates with the public polynomials, by FFT."""

from functools import singledispatch
from typing import Any

import numpy as np
import scipy.fft

from veilboost_common.arrays import Array, Bytes, Integers, Words, in_parallel, kernel
from veilboost_common.crypto import ring
from veilboost_common.crypto.ring import DEGREE
from veilboost_common.data.binned import BinnedTable

_HALF = DEGREE // 2


@singledispatch  # `sharded` registers a cluster's bins, and the rest are a BinnedTable
def listed_times_public(table: Any, listed: Integers, spectra: Array) -> Words:
    """(candidates, k), given the conjugate spectra of the blocks of A."""
    out = np.empty((len(listed), DEGREE), np.uint64)

    def fill(column: int) -> None:
        cells = _cells_times_public(table, column, spectra)
        running = np.cumsum([np.zeros(DEGREE, np.uint64), *cells], axis=0)
        places = np.flatnonzero(listed[:, 0] == column)
        _, low, high, takes_missing = listed[places].T
        out[places] = running[high] - running[low]
        out[places[takes_missing > 0]] += cells[-1]

    in_parallel(fill, np.unique(listed[:, 0]).tolist())
    return out


def _cells_times_public(table: BinnedTable, column: int, spectra: Array) -> Words:
    cells, codes = table.columns[column].cells, table.codes(column)[: table.rows]
    totals = np.zeros((cells, 2, _HALF), np.complex128)
    indicators = np.zeros((cells, _HALF), np.complex128)
    for block, public in enumerate(spectra):
        _scatter(codes[block * DEGREE : (block + 1) * DEGREE], ring.TWIST, indicators)
        indicators = scipy.fft.fft(indicators, overwrite_x=True)
        _accumulate_and_clear(indicators, public, totals)
    return ring.backward(totals)


@kernel
def _scatter(codes: Bytes, twist: Array, indicators: Array) -> None:
    """Each code's indicator, folded and twisted as `ring.forward` would."""
    for row, code in enumerate(codes):
        indicators[code, row % _HALF] += twist[row % _HALF] * (1j if row >= _HALF else 1)


@kernel
def _accumulate_and_clear(spectra: Array, public: Array, totals: Array) -> None:
    for cell in range(len(spectra)):
        spectrum = spectra[cell]
        for limb in range(2):
            factor, total = public[limb], totals[cell, limb]
            for i in range(_HALF):
                total[i] += spectrum[i] * factor[i]
        for i in range(_HALF):
            spectrum[i] = 0
