"""NIR's linear nodes as synapses between flat signals. Each function returns the output's shape too."""

from math import prod

import nir
import numpy as np

from signal_sgn.errors import InputError
from signal_sgn.graph import ops

# Convolutions and pooling are unrolled, at 12 bytes a synapse.
MAX_SYNAPSES = 200_000_000

Shape = tuple[int, ...]


def squeezed(shape: Shape) -> Shape:
    """Exporters differ in the axes of size one that they keep."""
    return tuple(size for size in shape if size != 1)


def expect(found: Shape, wanted: Shape) -> None:
    if squeezed(found) != squeezed(wanted):
        raise InputError(f"takes shape {list(wanted)}, but gets {list(found)}")


def dense(node: nir.Affine | nir.Linear, shape: Shape) -> tuple[ops.Synapses, Shape]:
    """The matrix acts on the last axis. Leading axes have one matrix each, or share one."""
    weight = np.asarray(node.weight, np.float64)
    *leading, rows, columns = weight.shape
    if not leading and shape[-1:] == (columns,):
        leading = list(shape[:-1])
    expect(shape, (*leading, columns))
    out_shape, copies = (*leading, rows), prod(leading)
    bias = _bias(getattr(node, "bias", None), out_shape)
    if copies == 1:
        return ops.Conv(weight.reshape(1, 1, rows, columns).mT.copy(), bias=bias), out_shape
    _check_size(copies * rows * columns)
    by_source = np.broadcast_to(weight.mT, (*leading, columns, rows)).reshape(copies, columns, rows)
    targets = np.broadcast_to(
        np.arange(copies * rows, dtype=np.int32).reshape(copies, 1, rows), by_source.shape
    )
    starts = rows * np.arange(copies * columns + 1)
    return ops.Sparse(by_source.ravel(), starts, targets.ravel(), copies * rows, bias=bias), out_shape


def convolution(node: nir.Conv1d | nir.Conv2d, shape: Shape) -> tuple[ops.Synapses, Shape]:
    weight, groups = np.asarray(node.weight, np.float64), int(node.groups)
    kernel, dilation = weight.shape[2:], _each(node.dilation, weight.ndim - 2)
    space = shape[-len(kernel) :] if node.input_shape is None else _each(node.input_shape, len(kernel))
    expect(shape, (groups * weight.shape[1], *space))
    if isinstance(node.padding, str):
        spans = [
            (taps - 1) * gap * (node.padding == "same") for taps, gap in zip(kernel, dilation, strict=True)
        ]
        padding = [(span // 2, span - span // 2) for span in spans]
    else:
        padding = [(size, size) for size in _each(node.padding, len(kernel))]
    op, out_shape = _unrolled(weight, groups, space, _each(node.stride, len(kernel)), padding, dilation)
    by_channel = None if node.bias is None else np.reshape(node.bias, (-1,) + (1,) * len(kernel))
    return ops.Sparse(
        op.weight, op.starts, op.targets, op.width, bias=_bias(by_channel, out_shape)
    ), out_shape


def pooling(node: nir.SumPool2d | nir.AvgPool2d, shape: Shape) -> tuple[ops.Sparse, Shape]:
    """An average counts its padding, as torch does."""
    kernel, channels = _each(node.kernel_size, 2), prod(shape[:-2])
    _check_size(channels * prod(kernel))
    weight = np.ones((channels, 1, *kernel)) / (prod(kernel) if isinstance(node, nir.AvgPool2d) else 1)
    padding = [(size, size) for size in _each(node.padding, 2)]
    stride = kernel if node.stride is None else _each(node.stride, 2)
    op, (_, *space) = _unrolled(weight, channels, shape[-2:], stride, padding, (1, 1))
    return op, (*shape[:-2], *space)


def _unrolled(
    weight: np.ndarray,
    groups: int,
    space: Shape,
    stride: Shape,
    padding: list[tuple[int, int]],
    dilation: Shape,
) -> tuple[ops.Sparse, Shape]:
    """A cross-correlation with a weight of [out, in of a group, *kernel], as torch defines it."""
    outputs, inputs, *kernel = weight.shape
    axes = list(zip(space, kernel, stride, padding, dilation, strict=True))
    if groups < 1 or outputs % groups or min(*stride, *dilation) < 1:
        raise InputError("its groups, stride or dilation are not valid")
    out_space = tuple(
        (size + sum(pad) - gap * (taps - 1) - 1) // step + 1 for size, taps, step, pad, gap in axes
    )
    if min(out_space) < 1:
        raise InputError(f"its kernel is larger than its input of {list(space)}")
    _check_size(weight.size * prod(out_space))
    # Each pair of an output position and a tap reads one input position, unless that is padding.
    position, tap = np.divmod(np.arange(prod(out_space) * prod(kernel)), prod(kernel))
    along = zip(np.unravel_index(position, out_space), np.unravel_index(tap, kernel), axes, strict=True)
    read = np.array([at * step + index * gap - pad[0] for at, index, (_, _, step, pad, gap) in along])
    inside = ((read >= 0) & (read < np.array(space)[:, None])).all(axis=0)
    source = np.ravel_multi_index(tuple(read[:, inside]), space)
    order = np.argsort(source, kind="stable")
    position, tap = position[inside][order], tap[inside][order]
    # As [group, in of a group, pair, out of a group], the synapses are in the order of their sources.
    values = weight.reshape(groups, outputs // groups, inputs, -1).transpose(0, 2, 3, 1)[:, :, tap]
    channel = np.arange(outputs).reshape(groups, 1, 1, -1)
    targets = np.broadcast_to((channel * prod(out_space) + position[:, None]).astype(np.int32), values.shape)
    row_sizes = np.tile(np.bincount(source, minlength=prod(space)) * (outputs // groups), groups * inputs)
    starts = np.concatenate([[0], row_sizes.cumsum()])
    return ops.Sparse(values.ravel(), starts, targets.ravel(), outputs * prod(out_space)), (
        outputs,
        *out_space,
    )


def _each(value: object, axes: int) -> Shape:
    return tuple(np.broadcast_to(np.asarray(value).astype(np.int64).ravel(), axes).tolist())


def _bias(bias: np.ndarray | None, shape: Shape) -> np.ndarray | None:
    return None if bias is None or not np.any(bias) else for_each_cell(bias, shape)[0]


def for_each_cell(values: np.ndarray, shape: Shape) -> np.ndarray:
    """A parameter as float64 [1, cells], whether it is shared or given for each."""
    values = np.asarray(values, np.float64)
    if values.size == 1 or squeezed(values.shape) == squeezed(shape):
        return np.broadcast_to(values.reshape(1, -1), (1, prod(shape))).copy()
    try:
        return np.broadcast_to(values, shape).reshape(1, -1).copy()
    except ValueError:
        raise InputError(f"has parameters of shape {list(values.shape)}, but gets {list(shape)}") from None


def _check_size(synapses: int) -> None:
    if synapses > MAX_SYNAPSES:
        raise InputError(f"has {synapses:,} synapses, past the limit of {MAX_SYNAPSES:,}")
