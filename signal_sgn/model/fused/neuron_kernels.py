"""The neuron's recurrences over float32 [steps, rows, channels], with a batch norm's last step inside them.

The current is z x terms[0] + terms[1], by channel. `constants` holds decay, gain, threshold and slope.
A block of rows keeps its state in the first-level cache through all of the steps.
"""

from typing import Any

import numpy as np
from numba import njit, prange

from signal_sgn.kernel_cache import cached
from signal_sgn.model.fused.norm_kernels import LANES
from signal_sgn.simd import (
    absolute,
    convert,
    load,
    load_first,
    multiply_add,
    prefetch,
    store,
    store_first,
    where,
)

_BLOCK_CELLS = 384


@njit(inline="always")
def _block_rows(z: np.ndarray) -> int:
    return max(1, _BLOCK_CELLS // z.shape[2])


@njit
def _integrate(
    z: np.ndarray, terms: np.ndarray, constants: np.ndarray, top: int, spikes: np.ndarray
) -> np.ndarray:
    """Returns the block's membranes, and fills `spikes` unless that is empty."""
    steps, rows, channels = z.shape
    decay, gain, threshold = constants[0], constants[1], constants[2]
    height, padded = min(_block_rows(z), rows - top), -(-channels // LANES) * LANES
    membranes = np.empty((steps + 1, height * padded), np.float32)
    membranes[0] = 0
    for step in range(steps):
        for row in range(height):
            for c in range(0, channels, LANES):
                at, here, count = (
                    (step * rows + top + row) * channels + c,
                    (step * height + row) * padded + c,
                    channels - c,
                )
                scale, offset = (
                    load_first(terms, c, LANES, count),
                    load_first(terms, channels + c, LANES, count),
                )
                current = multiply_add(load_first(z, at, LANES, count), scale, offset)
                prefetch(z, at + height * channels)
                before = load(membranes, here, LANES)
                charged = where(before > threshold, 0, before) * decay + current * gain
                store(membranes, here + height * padded, charged)
                if len(spikes):
                    prefetch(spikes, at + height * channels)
                    store_first(spikes, at, convert(charged > threshold, np.float32), count)
    return membranes[1:]


@cached
@njit(parallel=True)
def forward(z: np.ndarray, terms: np.ndarray, constants: np.ndarray, spikes: np.ndarray) -> None:
    for block in prange(-(-z.shape[1] // _block_rows(z))):
        _integrate(z, terms, constants, np.int64(block) * _block_rows(z), spikes)


@njit
def _sigmoid_slope(x: Any) -> Any:
    """sigmoid'(x), with exp(-|x|) as a series squared six times."""
    size = absolute(x)
    y = where(size < 30, size, 30) * (-1 / 64)
    e = multiply_add(multiply_add(y, 1 / 720, 1 / 120), y, 1 / 24)
    for coefficient in (1 / 6, 1 / 2, 1.0, 1.0):
        e = multiply_add(e, y, coefficient)
    for _ in range(6):
        e = e * e
    return e / ((e + 1) * (e + 1))


@njit
def _differentiate(
    grad: np.ndarray, z: np.ndarray, terms: np.ndarray, constants: np.ndarray, top: int, out: np.ndarray
) -> None:
    """Computing the membranes again is quicker than fetching them from memory."""
    steps, rows, channels = z.shape
    decay, gain, threshold, slope = constants[0], constants[1], constants[2], constants[3]
    height, padded = min(_block_rows(z), rows - top), -(-channels // LANES) * LANES
    membranes, later = _integrate(z, terms, constants, top, out[:0]), np.zeros(height * padded, np.float32)
    for step in range(steps - 1, -1, -1):
        for row in range(height):
            for c in range(0, channels, LANES):
                at, cell, count = (step * rows + top + row) * channels + c, row * padded + c, channels - c
                prefetch(grad, at + height * channels)
                prefetch(out, at + height * channels)
                charged = load(membranes, step * height * padded + cell, LANES)
                direct = load_first(grad, at, LANES, count) * _sigmoid_slope((charged - threshold) * slope)
                both = multiply_add(
                    direct, slope, where(charged > threshold, 0, load(later, cell, LANES) * decay)
                )
                store(later, cell, both)
                store_first(out, at, both * gain, count)


@cached
@njit(parallel=True)
def backward(
    grad: np.ndarray, z: np.ndarray, terms: np.ndarray, constants: np.ndarray, out: np.ndarray
) -> None:
    """From the gradient of the spikes to that of the current."""
    for block in prange(-(-z.shape[1] // _block_rows(z))):
        _differentiate(grad, z, terms, constants, np.int64(block) * _block_rows(z), out)
