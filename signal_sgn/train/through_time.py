"""The gradient of any population, at spikes and membranes that are already computed.

As in snnTorch, a spike has a sigmoid's surrogate gradient, and a reset has none.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from signal_sgn.graph import ops

_SLOPE = 4  # for each threshold's worth of membrane; at its peak, one spike for that much


def through_time(
    op: ops.Neurons,
    slope: float | None,
    sent: Tensor,
    membranes: Tensor,
    begun: int,
    x: Tensor,
    bias: Tensor | None,
    state: tuple[Tensor, Tensor] | None,
) -> ops.Result:
    """`x` caused `sent`, from step `begun` of `membranes`. The state only carries gradients back."""
    y, i, v = _ThroughTime.apply((op, slope, sent, membranes, begun), x, bias, *(state or (None, None)))
    return y, (i, v)


class _ThroughTime(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, known: Any, x: Tensor, bias: Tensor | None, *state: Any) -> tuple[Tensor, ...]:
        ctx.known, ctx.bias_shape = known, None if bias is None else bias.shape
        return known[2].detach(), *(x.new_zeros(1).expand_as(x[:, 0]) for _ in state)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (op, slope, sent, membranes, begun), (to_sent, to_i, to_v) = ctx.known, grads
        steps, tensor = sent.shape[1], sent.new_tensor
        grad, decay = to_sent * _surrogate(op, membranes[:, begun : begun + steps], slope), tensor(op.decay)
        rule = op.threshold is not None and op.rule
        for step in reversed(range(steps)):
            grad[:, step] += to_v * (sent[:, step] == 0) if rule == "value" else to_v
            if rule == "blank" and begun + step:
                grad[:, step] *= membranes[:, begun + step - 1] <= tensor(op.threshold)
            to_v = decay * grad[:, step]
        to_bias = None if ctx.bias_shape is None else grad.sum_to_size(ctx.bias_shape).clone()
        if op.current_decay is not None:
            decay = tensor(op.current_decay)
            for step in reversed(range(steps)):
                grad[:, step] += to_i
                to_i = decay * grad[:, step]
        return None, grad.mul_(tensor(op.gain)), to_bias, *((to_i, to_v) if begun else (None, None))


def _surrogate(op: ops.Neurons, h: Tensor, slope: float | None) -> Tensor | float:
    if op.threshold is None:
        return 1.0 if op.ceiling is None else (h > 0) & (h < op.ceiling)
    threshold = h.new_tensor(op.threshold)
    slopes = h.new_tensor(slope or _SLOPE / np.where(op.threshold == 0, 1, np.abs(op.threshold)))
    # Between its first and its last spike, a neuron that sends several is taken as a ramp.
    nearest = threshold if op.max_spikes == 1 else h.clamp(threshold, op.max_spikes * threshold)
    sigmoid = (h - nearest).abs_().mul_(-slopes).sigmoid_()
    return (1 - sigmoid).mul_(sigmoid).mul_(slopes)
