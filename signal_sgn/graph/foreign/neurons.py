"""NIR's neurons in steps of dt, by forward Euler, starting from zero."""

from functools import partial

import nir
import numpy as np

from signal_sgn.errors import InputError
from signal_sgn.graph import ops
from signal_sgn.graph.foreign.linear import Shape, for_each_cell


def discretise(node: nir.NIRNode, shape: Shape, dt: float, subtracts: bool) -> ops.Neurons:
    def parameter(name: str) -> np.ndarray | None:
        value = getattr(node, name, None)
        return None if value is None else for_each_cell(value, shape)

    each = partial(for_each_cell, shape=shape)
    if isinstance(node, nir.Threshold):
        return ops.Neurons(each(np.zeros(1)), each(np.ones(1)), each(np.zeros(1)), each(node.threshold))
    current_decay = None
    if isinstance(node, nir.I | nir.IF):
        leak, gain, bias = each(np.zeros(1)), _as_stored(each(node.r) * dt, node.r), each(np.zeros(1))
    else:
        has_current = isinstance(node, nir.CubaLI | nir.CubaLIF)
        leak = _leak(node.tau_mem if has_current else node.tau, shape, dt)
        gain, bias = leak * each(node.r), leak * each(node.v_leak)
        if has_current:
            current_leak = _leak(node.tau_syn, shape, dt)
            current_decay, gain = 1 - current_leak, gain * current_leak * each(node.w_in)
        gain = _as_stored(gain, node.r)
    threshold, reset = parameter("v_threshold"), parameter("v_reset")
    subtracts = subtracts and threshold is not None
    reset = reset if reset is not None and reset.any() and not subtracts else None
    return ops.Neurons(1 - leak, gain, bias, threshold, current_decay, reset, subtracts)


def _leak(tau: np.ndarray, shape: Shape, dt: float) -> np.ndarray:
    seconds = for_each_cell(tau, shape)
    if not (seconds >= dt * (1 - 1e-6)).all():
        raise InputError(f"its time constant of {seconds.min():g} s is shorter than --dt {dt:g}")
    return _as_stored(dt / seconds, tau).clip(max=1)


def _as_stored(values: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """An exporter that meant r dt = 1 could store only the nearest float, so such a miss is rounded away."""
    precision = np.finfo(np.float32 if np.asarray(origin).dtype == np.float32 else np.float64).eps
    tidy = np.round(values * 4096) / 4096
    return np.where(np.abs(values - tidy) <= 4 * precision * np.abs(values), tidy, values)
