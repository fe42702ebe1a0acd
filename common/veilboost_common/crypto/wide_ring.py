"""Exact products in Z_q[X]/(X^4096 + 1), q up to 2^64, of uniform polynomials and small ones.

A uniform polynomial is cut into signed limbs, narrow enough that their products with the small
one stay far inside float64's integers.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from veilboost_common.arrays import Array, Words, kernel
from veilboost_common.crypto import ring
from veilboost_common.crypto.bits import signed

U = np.uint64

DEGREE = 4096
MODULUS_BITS = 64
_HALF = DEGREE // 2
_TWIST = ring.twist_for(DEGREE)
# A product's deviation stays under 2^43, which leaves the FFT's error some 2^-5 at the most.
_PRODUCT_BITS = 44
_BLOCKS_AT_ONCE = 4


@dataclass(frozen=True)
class Limbs:
    count: int
    bits: int

    @classmethod
    def fitting(cls, modulus_bits: int, norm: float) -> "Limbs":
        """For small factors of at most this length, counting all that are summed."""
        count = -(-modulus_bits // (_PRODUCT_BITS - int(norm).bit_length()))
        return cls(count, -(-modulus_bits // count))

    def spectra(self, words: Words) -> Array:
        """(..., k) to (..., limbs, k/2)"""
        out = np.empty((*words.shape[:-1], self.count, _HALF), np.complex128)
        for place in range(self.count):
            limb = signed(words, self.bits)
            out[..., place, :] = ring.forward(limb)
            words = (words - limb.view(U)) >> U(self.bits)
        return out

    def coefficients(self, spectra: Array) -> Words:
        """(..., limbs, k/2) to (..., k), exact mod 2^(count * bits)."""
        folded = scipy.fft.ifft(spectra) * np.conj(_TWIST)
        limbs = np.rint(np.concatenate([folded.real, folded.imag], -1)).astype(np.int64).view(U)
        shifts = np.arange(self.count, dtype=U)[:, None] * U(self.bits)
        return (limbs << shifts).sum(-2, dtype=U)


def stacked_products(matrix: Array, stack: int, factors: Array) -> Array:
    """For each `stack` rows, the spectra of the sum over blocks of polynomial times factor.

    A block's polynomial is k / stack columns of each of those rows, end to end. `factors` is
    (blocks, any, k/2), and the result (rows / stack, any, k/2).
    """
    totals = np.zeros((-(-len(matrix) // stack), *factors.shape[1:]), np.complex128)
    spectra = np.empty((len(totals), _BLOCKS_AT_ONCE, _HALF), np.complex128)
    for first in range(0, len(factors), _BLOCKS_AT_ONCE):
        _fold(matrix, stack, first, _TWIST, spectra)
        spectra = scipy.fft.fft(spectra, overwrite_x=True)
        _accumulate(spectra, factors[first : first + _BLOCKS_AT_ONCE], totals)
    return totals


@kernel
def _fold(matrix: Array, stack: int, first: int, twist: Array, out: Array) -> None:
    """Lay out polynomials, then fold and twist them as `ring.forward` would."""
    width, polynomial = DEGREE // stack, np.empty(DEGREE, np.int32)
    lower, upper = polynomial[:_HALF], polynomial[_HALF:]
    for group in range(out.shape[0]):
        for block in range(out.shape[1]):
            start = (first + block) * width
            polynomial[:] = 0
            for row in range(group * stack, min(len(matrix), (group + 1) * stack)):
                source, target = (
                    matrix[row, start : start + width],
                    polynomial[row % stack * width :],
                )
                for i in range(len(source)):
                    target[i] = source[i]
            folded = out[group, block]
            for i in range(_HALF):
                folded[i] = complex(lower[i], upper[i]) * twist[i]


@kernel
def _accumulate(spectra: Array, factors: Array, totals: Array) -> None:
    for limb in range(factors.shape[1]):
        for group in range(len(spectra)):
            total = totals[group, limb]
            for block in range(len(factors)):
                spectrum, factor = spectra[group, block], factors[block, limb]
                for i in range(_HALF):
                    total[i] += spectrum[i] * factor[i]
