"""The Conv1d, batch norm and neuron that the paper's modules are made of.

Every signal is [steps, batch, joints, channels], so a 1x1 convolution is one matrix product.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from signal_sgn.model.config import ModelConfig
from signal_sgn.model.neuron import Population


class Projection(nn.Module):
    """BN(Conv1d(x)), with the kernel running along joints. The weight is [taps, in, out]."""

    def __init__(self, in_channels: int, out_channels: int, taps: int = 1) -> None:
        super().__init__()
        bound = (taps * in_channels) ** -0.5
        self.weight = nn.Parameter(torch.empty(taps, in_channels, out_channels).uniform_(-bound, bound))
        self.norm = nn.BatchNorm1d(out_channels)

    def forward(self, x: Tensor) -> Tensor:
        taps, joints = len(self.weight), x.shape[-2]
        if taps > 1:
            padded = functional.pad(x, (0, 0, taps // 2, taps // 2))
            x = torch.cat([padded[..., tap : tap + joints, :] for tap in range(taps)], dim=-1)
        rows = product(x.flatten(0, -2), self.weight.flatten(0, 1))
        return self.norm(rows).unflatten(0, x.shape[:-1])


class SpikingLayer(nn.Module):
    """SN(BN(Conv1d(x)))"""

    def __init__(self, in_channels: int, out_channels: int, config: ModelConfig, taps: int = 1) -> None:
        super().__init__()
        self.conv = Projection(in_channels, out_channels, taps)
        self.lif = Population(config)

    def forward(self, x: Tensor) -> Tensor:
        return self.lif(self.conv(x))


def product(rows: Tensor, weight: Tensor) -> Tensor:
    if rows.is_cpu and rows.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        return _OneDnnProduct.apply(rows, weight)
    return rows @ weight


class _OneDnnProduct(torch.autograd.Function):
    """rows @ weight as a oneDNN convolution, since torch's own product takes a slow path on AMD CPUs."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _convolve(rows, weight.T)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor]:
        rows, weight = ctx.saved_tensors
        return _convolve(grads[0], weight), rows.T @ grads[0]


def _convolve(rows: Tensor, kernel: Tensor) -> Tensor:
    image = rows.contiguous().view(1, len(rows), 1, -1).permute(0, 3, 1, 2)
    result = torch.mkldnn_convolution(
        image, kernel.contiguous()[:, :, None, None], None, (0, 0), (1, 1), (1, 1), 1
    )
    return result.permute(0, 2, 3, 1).reshape(len(rows), -1)
