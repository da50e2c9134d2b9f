"""NIR's tensors have their channels first, and signals have them last."""

from dataclasses import dataclass
from math import prod

import numpy as np

from signal_sgn.errors import InputError
from signal_sgn.graph.signal import Shape

_FEW_CHANNELS = 4


def squeezed(shape: Shape) -> Shape:
    """Exporters differ in the axes of size one that they keep."""
    return tuple(size for size in shape if size != 1)


def expect(found: Shape, wanted: Shape) -> None:
    if squeezed(found) != squeezed(wanted):
        raise InputError(f"takes shape {list(wanted)}, but gets {list(found)}")


def signal_shape(shape: Shape) -> Shape:
    """A vector is one row."""
    return (*(shape[1:] or (1,)), *(shape[:1] or (1,)))


def as_signal(values: np.ndarray, shape: Shape) -> np.ndarray:
    """[n, *shape] -> [n, *signal_shape(shape)]"""
    if len(shape) == 1:
        return values[:, None]
    by_channel = values.reshape(len(values), prod(shape[:1]), -1)
    if (
        1 < by_channel.shape[1] <= _FEW_CHANNELS < by_channel.shape[2]
    ):  # numpy would transpose these a few values at a time
        return np.stack(list(by_channel.swapaxes(0, 1)), axis=-1).reshape(-1, *signal_shape(shape))
    return by_channel.swapaxes(1, 2).reshape(-1, *signal_shape(shape))


@dataclass(frozen=True)
class Tensor:
    """Where a NIR node's output is. One that only reshapes or passes a signal on has no node of its own."""

    node: str
    layout: Shape  # that node's signal
    cells: np.ndarray  # in NIR's shape: the signal's cell that holds each value

    @classmethod
    def of(cls, node: str, shape: Shape) -> "Tensor":
        cells = np.arange(prod(shape)).reshape(-1, prod(shape[:1])).T
        return cls(node, signal_shape(shape), cells.reshape(shape))

    @property
    def shape(self) -> Shape:
        return self.cells.shape

    def lies_like(self, other: "Tensor") -> bool:
        return self.layout == other.layout and np.array_equal(self.cells.ravel(), other.cells.ravel())

    def read(self, values: np.ndarray) -> np.ndarray:
        """[..., *layout] -> [..., *shape]"""
        return values.reshape(*values.shape[: -len(self.layout)], -1)[..., self.cells]

    def each(self, values: np.ndarray | int) -> np.ndarray:
        """A parameter in float64: one number if all share it, and else laid out as the signal."""
        values = np.asarray(values, np.float64)
        try:
            is_exact = values.size == 1 or squeezed(values.shape) == squeezed(self.shape)
            flat = (values if is_exact else np.broadcast_to(values, self.shape)).ravel()
        except ValueError:
            raise InputError(
                f"has parameters of shape {list(values.shape)}, but gets {list(self.shape)}"
            ) from None
        if (flat == flat[0]).all() or flat.size == 1:
            return flat[:1]
        (laid_out := np.empty(flat.size))[self.cells.ravel()] = flat
        return laid_out.reshape(self.layout)
