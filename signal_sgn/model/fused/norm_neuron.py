"""Batch norm and the neuron as one operation, which keeps only its input for the backward pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from signal_sgn.model.fused import neuron_kernels, norm_kernels


def normalise_and_fire(z: Tensor, norm: nn.BatchNorm1d | None, dynamics: Sequence[float] | None) -> Tensor:
    """Over [steps, ..., channels]. Either stage may be left out."""
    weight, bias = (norm.weight, norm.bias) if norm else (None, None)
    return _NormNeuron.apply(z.contiguous(), weight, bias, norm, dynamics)


class _NormNeuron(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        z: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        norm: nn.BatchNorm1d | None,
        dynamics: Sequence[float] | None,
    ) -> Tensor:
        ctx.save_for_backward(z)
        out, rows = torch.empty_like(z), _rows(z)
        scale, offset = np.ones(z.shape[-1]), np.zeros(z.shape[-1])
        ctx.statistics, ctx.learns = None, norm is not None and norm.training
        if norm and weight is not None and bias is not None:
            ctx.statistics = mean, deviation = _statistics(rows, norm)
            scale = weight.detach().numpy() / deviation
            offset = bias.detach().numpy() - mean * scale
        ctx.terms, ctx.constants = _float32(scale, offset), dynamics and _float32(*dynamics)
        if dynamics:
            neuron_kernels.forward(_by_step(z), ctx.terms, ctx.constants, _by_step(out))
        else:
            norm_kernels.blend(rows, rows, _float32(scale, 0 * scale, offset), _rows(out))
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (z,), grad = ctx.saved_tensors, grads[0].contiguous()
        to_z = torch.empty_like(z)
        if ctx.constants is not None:
            neuron_kernels.backward(_by_step(grad), _by_step(z), ctx.terms, ctx.constants, _by_step(to_z))
            grad = to_z
        if ctx.statistics is None:
            return to_z, None, None, None, None
        (mean, deviation), scale, rows = ctx.statistics, ctx.terms[0], _rows(z)
        plain, product = norm_kernels.means(_rows(grad), rows, _float32(0 * mean, mean))
        # The batch's own mean and variance depend on z, unless the running ones stood in for them.
        slope = -scale * product / deviation**2 * ctx.learns
        terms = _float32(scale, slope, -scale * plain * ctx.learns - slope * mean)
        norm_kernels.blend(_rows(grad), rows, terms, _rows(to_z))
        return to_z, *torch.from_numpy(len(rows) * _float32(product / deviation, plain)), None, None


def _statistics(rows: np.ndarray, norm: Any) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation to normalise by. Like torch, it moves the running ones."""
    running_mean, running_variance = norm.running_mean.numpy(), norm.running_var.numpy()
    if not norm.training:
        return running_mean.copy(), np.sqrt(running_variance + norm.eps)
    # Measuring from the first row keeps a large mean from swamping a small variance.
    shift, square = norm_kernels.means(rows, rows, _float32(rows[0], rows[0]))
    mean, variance = rows[0] + shift, np.maximum(square - shift**2, 0)
    norm.num_batches_tracked += 1
    rate = 1 / int(norm.num_batches_tracked) if norm.momentum is None else norm.momentum
    running_mean += rate * (mean - running_mean)
    running_variance += rate * (variance * len(rows) / max(len(rows) - 1, 1) - running_variance)
    return mean, np.sqrt(variance + norm.eps)


def _float32(*rows: Any) -> np.ndarray:
    return np.array(rows, np.float32)


def _rows(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy().reshape(-1, tensor.shape[-1])


def _by_step(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy().reshape(len(tensor), -1, tensor.shape[-1])
