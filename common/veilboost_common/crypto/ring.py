"""Arithmetic in Z_q[X]/(X^k + 1) by floating-point FFT, and the small secrets of ring-LWE."""

from decimal import Decimal, localcontext
from functools import cache
from itertools import accumulate

import numpy as np
import scipy.fft

from veilboost_common.arrays import Array, Bytes, Words, kernel
from veilboost_common.crypto.bits import signed
from veilboost_common.crypto.randomness import Stream
from veilboost_common.row_sets import count_ones

U = np.uint64

DEGREE = 2048  # k
MODULUS_BITS = 54  # log2 q. Leaving top bits unsent makes q smaller, which is only safer.
BINOMIAL_PAIRS = 21  # the querying side's secrets and errors: sigma = 3.24
GAUSSIAN_SIGMA = 8  # the hinting side's secrets and errors
# A uniform polynomial is two signed limbs, which keeps products far inside float64's integers.
_LIMB_BITS = 27
_HALF = DEGREE // 2


@cache
def twist_for(degree: int) -> Array:
    return np.exp(1j * np.pi * np.arange(degree // 2) / degree)


TWIST = twist_for(DEGREE)


def forward(polynomials: Array) -> Array:
    """The negacyclic transform along the last axis: one complex FFT of half the length."""
    half = polynomials.shape[-1] // 2
    twisted = (polynomials[..., :half] + 1j * polynomials[..., half:]) * twist_for(2 * half)
    return scipy.fft.fft(twisted, overwrite_x=True)


def uniform_spectra(seed: bytes, count: int) -> Array:
    """The transforms, shaped (count, 2 limbs, k/2), of the public polynomials of a seed."""
    return forward(signed(Stream(seed).words(count, 2, DEGREE), _LIMB_BITS))


def backward(limb_spectra: Array) -> Words:
    """(..., 2 limbs, k/2) to exact coefficients (..., k), mod q. Overwrites its input."""
    limbs = scipy.fft.ifft(limb_spectra, overwrite_x=True)
    out = np.empty((*limbs.shape[:-2], DEGREE), U)
    _join_limbs(limbs.reshape(-1, 2, _HALF), TWIST, out.view(np.int64).reshape(-1, 2, _HALF))
    return out


def binomial(stream: Stream, *shape: int) -> Array:
    """Centred binomial samples, as int64."""
    words = stream.words(*shape)
    _to_binomial(words.reshape(-1))
    return words.view(np.int64)


def gaussian(stream: Stream, *shape: int) -> Array:
    """Discrete Gaussian samples, as int8, each within 2^-64 of its true probability."""
    out = np.empty(shape, np.int8)
    _to_gaussian(stream.words(out.size), *_gaussian_table(), out.reshape(-1))
    return out


@kernel
def drop_low_bits(words: Words, bits: int) -> None:
    """Round a flat array to multiples of 2^bits and shift, in place.

    Ties go to the even side: a bias of half a unit would add up over millions of rows.
    """
    shift = U(bits)
    for i in range(len(words)):
        words[i] = (
            words[i] + (U(1) << (shift - U(1))) - U(1) + (words[i] >> shift & U(1))
        ) >> shift


@kernel
def _join_limbs(limbs: Array, twist: Array, out: Array) -> None:
    # Adding this to a float below 2^51 leaves the nearest integer in its low bits, which
    # vectorises on processors that have no instruction for the conversion.
    magic = 1.5 * 2.0**52
    offset = np.float64(magic).view(np.int64) * ((1 << _LIMB_BITS) + 1)
    for n in range(len(limbs)):
        lows, highs, real, imaginary = limbs[n, 0], limbs[n, 1], out[n, 0], out[n, 1]
        for i in range(_HALF):
            small, large = lows[i] * np.conj(twist[i]), highs[i] * np.conj(twist[i])
            real[i] = (
                np.float64(small.real + magic).view(np.int64)
                + (np.float64(large.real + magic).view(np.int64) << _LIMB_BITS)
                - offset
            )
            imaginary[i] = (
                np.float64(small.imag + magic).view(np.int64)
                + (np.float64(large.imag + magic).view(np.int64) << _LIMB_BITS)
                - offset
            )


@kernel
def _to_binomial(words: Words) -> None:
    for i in range(len(words)):
        words[i] = count_ones(words[i] >> U(64 - 2 * BINOMIAL_PAIRS)) - U(BINOMIAL_PAIRS)


_TAIL = 10 * GAUSSIAN_SIGMA
_GUIDE_BITS = 12


@cache
def _gaussian_table() -> tuple[Words, Bytes]:
    """The cumulative distribution in units of 2^-64, and where a word's top bits start in it."""
    with localcontext(prec=50):
        weights = [
            (Decimal(-x * x) / (2 * GAUSSIAN_SIGMA**2)).exp() for x in range(-_TAIL, _TAIL + 1)
        ]
        totals = list(accumulate(weights))
        table = np.array([min(int(t / totals[-1] * 2**64), 2**64 - 1) for t in totals], U)
    starts = np.arange(1 << _GUIDE_BITS, dtype=U) << U(64 - _GUIDE_BITS)
    return table, np.searchsorted(table, starts).astype(np.uint8)


@kernel
def _to_gaussian(words: Words, table: Words, guide: Bytes, out: Array) -> None:
    for i in range(len(words)):
        at = U(guide[words[i] >> U(64 - _GUIDE_BITS)])
        while table[at] < words[i]:
            at += U(1)
        out[i] = np.int64(at) - _TAIL
