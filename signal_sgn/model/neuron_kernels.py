"""The neuron's forward and backward recurrences over [steps, cells], compiled for the CPU."""

import numpy as np
from numba import njit, prange

# A block's state stays in the first-level cache through all of the steps.
_BLOCK = 1024


@njit(parallel=True, cache=True)
def forward(current: np.ndarray, constants: np.ndarray, membrane: np.ndarray, spikes: np.ndarray) -> None:
    """`constants` holds decay, gain, threshold and slope, in the data's own precision."""
    steps, cells = current.shape
    for block in prange((cells + _BLOCK - 1) // _BLOCK):
        decay, gain, threshold = constants[0], constants[1], constants[2]
        start, stop = block * _BLOCK, min(cells, (block + 1) * _BLOCK)
        state = np.zeros(stop - start, current.dtype)
        for step in range(steps):
            x, h, s = current[step, start:stop], membrane[step, start:stop], spikes[step, start:stop]
            for cell in range(stop - start):
                charged = decay * state[cell] + gain * x[cell]
                fired = np.float32(charged > threshold)
                h[cell], s[cell] = charged, fired
                state[cell] = charged - charged * fired


@njit(inline="always")
def _negative_exp(z: np.float32) -> np.float32:
    """exp(-z) for z >= 0, as a series squared six times: numba cannot vectorise the library's exp."""
    y = min(z, np.float32(30)) * np.float32(-1 / 64)
    e = np.float32(1 / 24) + y * (np.float32(1 / 120) + y * np.float32(1 / 720))
    e = np.float32(1) + y * (np.float32(1) + y * (np.float32(1 / 2) + y * (np.float32(1 / 6) + y * e)))
    for _ in range(6):
        e = e * e
    return e


@njit(parallel=True, cache=True, error_model="numpy")
def backward(
    grad_spikes: np.ndarray,
    membrane: np.ndarray,
    spikes: np.ndarray,
    constants: np.ndarray,
    grad_current: np.ndarray,
) -> None:
    steps, cells = membrane.shape
    one = np.float32(1)
    for block in prange((cells + _BLOCK - 1) // _BLOCK):
        decay, gain, threshold, slope = constants[0], constants[1], constants[2], constants[3]
        start, stop = block * _BLOCK, min(cells, (block + 1) * _BLOCK)
        later = np.zeros(stop - start, membrane.dtype)
        for step in range(steps - 1, -1, -1):
            h, s = membrane[step, start:stop], spikes[step, start:stop]
            g, out = grad_spikes[step, start:stop], grad_current[step, start:stop]
            for cell in range(stop - start):
                e = _negative_exp(slope * abs(h[cell] - threshold))
                total = g[cell] * slope * e / ((one + e) * (one + e)) + later[cell] * decay * (one - s[cell])
                later[cell] = total
                out[cell] = gain * total
