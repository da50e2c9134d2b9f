"""A product whose left matrix is mostly zeros: each of its other values adds a row of the right one.

Terms are added in the dense product's order, so the two agree to the last bit.
"""

from typing import Any

import numpy as np
from numba import njit, prange

from signal_sgn.kernel_cache import cached
from signal_sgn.simd import (
    REGISTER_BYTES,
    convert,
    count_bits,
    item,
    load_first,
    multiply_add,
    prefetch,
    splat,
    store,
    store_first,
    to_bits,
)

_WORD = 64  # values of the left matrix, whose events are the bits of one integer
_COLUMNS = 2 * REGISTER_BYTES  # eight registers of sums


def _adder(lanes: int) -> Any:
    @njit(_nrt=False)
    def add_rows(
        a: Any, b: Any, out: Any, events: Any, top: int, k: int, column: int, down: int, across: int
    ) -> None:
        """For the rows of `out` from `top`, the word of terms from `k`, and `lanes` columns."""
        width, count = b.shape[2], b.shape[2] - column
        for row in range(top, min(top + _WORD, out.shape[1])):
            at, waiting = row * width + column, item(events, row - top)
            sums = load_first(out, at, lanes, count) if k else splat(np.float32(0), lanes)
            while waiting:
                term = k + count_bits(~waiting & (waiting - 1))
                weights = load_first(b, term * width + column, lanes, count)
                sums = multiply_add(weights, item(a, row * down + term * across), sums)
                waiting &= waiting - 1
            store_first(out, at, sums, count)

    return add_rows


_add_narrow, _add_wide = _adder(_COLUMNS // 2), _adder(_COLUMNS)


@njit
def _multiply_band(a: np.ndarray, b: np.ndarray, out: np.ndarray, is_transposed: bool, top: int) -> None:
    (_, height, width), depth = out.shape, b.shape[1]
    down, across = (1, height) if is_transposed else (depth, 1)
    events, rows = np.empty(_WORD, np.int64), min(_WORD, height - top)
    for k in range(0, depth, _WORD):
        if is_transposed:
            found = splat(np.int64(0), _WORD)
            for term in range(min(_WORD, depth - k)):
                at = (k + term) * height + top
                found = found | convert(load_first(a, at, _WORD, rows) != 0, np.int64) << term
                for line in range(0, _WORD, 16):
                    prefetch(a, at + _WORD * height + line)
            store(events, 0, found)
        else:
            for row in range(rows):
                at = (top + row) * depth + k
                events[row] = to_bits(load_first(a, at, _WORD, depth - k) != 0)
                for line in range(0, _WORD, 16):
                    prefetch(a, at + _WORD * depth + line)
        for column in range(0, width, _COLUMNS):
            if width - column > _COLUMNS // 2:
                _add_wide(a, b, out, events, top, k, column, down, across)
            else:
                _add_narrow(a, b, out, events, top, k, column, down, across)


@cached
@njit(parallel=True)
def multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray, is_transposed: bool) -> None:
    """Each is a stack of one matrix."""
    for band in prange(-(-out.shape[1] // _WORD)):
        _multiply_band(a, b, out, is_transposed, np.int64(band) * _WORD)
