"""The least and greatest value that each channel of a signal can take, whatever the clip."""

from dataclasses import dataclass

import numpy as np

from signal_sgn.graph import ops


@dataclass(frozen=True)
class Bounds:
    """[channels] each. They always enclose zero, which covers padding and silence."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def around(cls, values: np.ndarray) -> "Bounds":
        rows = values.reshape(-1, values.shape[-1])
        return cls(rows.min(axis=0, initial=0), rows.max(axis=0, initial=0))

    @property
    def peak(self) -> float:
        return float(max(-self.low.min(), self.high.max()))

    def __add__(self, other: "Bounds") -> "Bounds":
        return Bounds(self.low + other.low, self.high + other.high)

    def __mul__(self, factor: float) -> "Bounds":
        return Bounds(self.low * factor, self.high * factor)

    def rounded_out(self) -> "Bounds":
        return Bounds(np.floor(self.low), np.ceil(self.high))


def of_normalise(op: ops.Normalise) -> Bounds:
    """Min-max puts joints in [0, 1], and each difference doubles that. By body, all is in [-1, 1]."""
    after_min_max = {"joint": (0, 1), "bone-motion": (-2, 2)} if op.scaling == "min-max" else {}
    extremes = np.repeat([after_min_max.get(stream, (-1, 1)) for stream in op.streams], 3, axis=0)
    return Bounds.around(extremes.T[:, None] * op.gain + op.offset)


def of_synapses(op: ops.Synapses, x: Bounds) -> Bounds:
    up, down = np.maximum(op.weight, 0.0), np.minimum(op.weight, 0.0)
    extremes = [_apply(op, up, a) + _apply(op, down, b) for a, b in ((x.low, x.high), (x.high, x.low))]
    bounds = Bounds.around(np.stack(extremes)) * 2.0**-op.shift
    return bounds if op.bias is None else bounds + Bounds.around(op.bias)


def _apply(op: ops.Synapses, weight: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The outputs [..., channels] for an input that is `x` at every step and joint."""
    if isinstance(op, ops.Conv):
        by_input = weight.sum(axis=(0, 1)) * x[:, None]
        return by_input.reshape(op.groups, -1, weight.shape[-1]).sum(axis=1).ravel()
    if isinstance(op, ops.Sparse):
        return np.bincount(op.targets, weight * x[op.sources], op.width)
    if isinstance(op, ops.JointMix):
        return weight.sum(axis=0) * x
    if isinstance(op, ops.TimeMix):
        return weight.sum(axis=0)[:, None] * x
    return weight * x
