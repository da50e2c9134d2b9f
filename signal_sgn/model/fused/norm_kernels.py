"""The two passes of a batch norm over float32 [rows, channels], forward or backward."""

import numpy as np
from numba import njit, prange

from signal_sgn.kernel_cache import cached
from signal_sgn.simd import HAS_AVX512, load_first, multiply_add, prefetch, splat, store_first

LANES = 16 if HAS_AVX512 else 32  # without masks, a narrower step is mostly its branch
# Sums run over this many rows in float32, and over the blocks in float64, whatever the thread count.
_BLOCK_ROWS = 32


@njit
def _sum_block(p: np.ndarray, q: np.ndarray, centres: np.ndarray, top: int, sums: np.ndarray) -> None:
    rows, channels = p.shape
    for c in range(0, channels, LANES):
        count = channels - c
        p0, q0 = load_first(centres, c, LANES, count), load_first(centres, channels + c, LANES, count)
        plain = products = splat(np.float32(0), LANES)
        ahead = (top + _BLOCK_ROWS) * channels + c * _BLOCK_ROWS
        for at in range(top * channels + c, min(top + _BLOCK_ROWS, rows) * channels, channels):
            value = load_first(p, at, LANES, count) - p0
            prefetch(p, ahead)
            prefetch(q, ahead)
            ahead += LANES
            plain += value
            products = multiply_add(value, load_first(q, at, LANES, count) - q0, products)
        store_first(sums, c, plain, count)
        store_first(sums, channels + c, products, count)


@cached
@njit(parallel=True)
def _sum_blocks(p: np.ndarray, q: np.ndarray, centres: np.ndarray, sums: np.ndarray) -> None:
    for block in prange(len(sums)):
        _sum_block(p, q, centres, np.int64(block) * _BLOCK_ROWS, sums[block])


def means(p: np.ndarray, q: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """By channel, the means of p and of p x q, after each has lost its centre."""
    sums = np.empty((-(-len(p) // _BLOCK_ROWS), 2, p.shape[1]), np.float32)
    _sum_blocks(p, q, centres, sums)
    return sums.sum(axis=0, dtype=np.float64) / len(p)


@njit
def _blend_block(p: np.ndarray, q: np.ndarray, terms: np.ndarray, top: int, out: np.ndarray) -> None:
    rows, channels = p.shape
    for row in range(top, min(top + _BLOCK_ROWS, rows)):
        for c in range(0, channels, LANES):
            at, count = row * channels + c, channels - c
            prefetch(p, at + 1024)
            prefetch(q, at + 1024)
            value = load_first(terms, 2 * channels + c, LANES, count)
            value = multiply_add(
                load_first(q, at, LANES, count), load_first(terms, channels + c, LANES, count), value
            )
            value = multiply_add(load_first(p, at, LANES, count), load_first(terms, c, LANES, count), value)
            store_first(out, at, value, count)


@cached
@njit(parallel=True)
def blend(p: np.ndarray, q: np.ndarray, terms: np.ndarray, out: np.ndarray) -> None:
    """out = p x terms[0] + q x terms[1] + terms[2], by channel."""
    for block in prange(-(-len(p) // _BLOCK_ROWS)):
        _blend_block(p, q, terms, np.int64(block) * _BLOCK_ROWS, out)
