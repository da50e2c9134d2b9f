"""Muon (K. Jordan and others, 2024): momentum, with each kernel's update made nearly orthogonal.

torch's own takes only matrices, and works in bfloat16, which is tens of times slower on many CPUs.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim import Optimizer

_MOMENTUM = 0.95
_POLYNOMIAL = (3.4445, -4.775, 2.0315)
_ITERATIONS = 5
_ADAMW_SIZE = 0.2  # the usual root mean square of AdamW's update, so that both can share a learning rate


class Muon(Optimizer):
    """For kernels of [..., out]."""

    def __init__(self, kernels: Iterable[Tensor], learning_rate: float, weight_decay: float) -> None:
        super().__init__(kernels, {"lr": learning_rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for kernel in (kernel for kernel in group["params"] if kernel.grad is not None):
            state = self.state[kernel]
            if not state:
                state["mean"] = torch.zeros_like(kernel)
            mean = state["mean"].lerp_(kernel.grad, 1 - _MOMENTUM)
            update = _orthogonalised(kernel.grad.lerp(mean, _MOMENTUM).flatten(0, -2))
            kernel.mul_(1 - group["lr"] * group["weight_decay"])
            size = _ADAMW_SIZE * max(update.shape) ** 0.5
            kernel.sub_(update.reshape_as(kernel), alpha=group["lr"] * size)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps move every singular value near to one."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = _POLYNOMIAL
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
