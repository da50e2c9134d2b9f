"""The Conv1d, batch norm and neuron that the paper's modules are made of.

Every signal is [steps, batch, joints, channels], so a 1x1 convolution is one matrix product.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from signal_sgn.model.config import ModelConfig
from signal_sgn.model.fused.product import product
from signal_sgn.model.neuron import Population, normalised


class Projection(nn.Module):
    """BN(Conv1d(x)), with the kernel running along joints. The weight is [taps, in, out]."""

    def __init__(self, in_channels: int, out_channels: int, taps: int = 1) -> None:
        super().__init__()
        bound = (taps * in_channels) ** -0.5
        self.weight = nn.Parameter(torch.empty(taps, in_channels, out_channels).uniform_(-bound, bound))
        self.norm = nn.BatchNorm1d(out_channels)

    def forward(self, x: Tensor) -> Tensor:
        return normalised(self.weigh(x), self.norm)

    def weigh(self, x: Tensor) -> Tensor:
        taps, joints = len(self.weight), x.shape[-2]
        if taps > 1:
            padded = functional.pad(x, (0, 0, taps // 2, taps // 2))
            x = torch.cat([padded[..., tap : tap + joints, :] for tap in range(taps)], dim=-1)
        return product(x.flatten(0, -2), self.weight.flatten(0, 1)).unflatten(0, x.shape[:-1])


class SpikingLayer(nn.Module):
    """SN(BN(Conv1d(x)))"""

    def __init__(self, in_channels: int, out_channels: int, config: ModelConfig, taps: int = 1) -> None:
        super().__init__()
        self.conv = Projection(in_channels, out_channels, taps)
        self.lif = Population(config)

    def forward(self, x: Tensor) -> Tensor:
        return self.lif(self.conv.weigh(x), self.conv.norm)
