"""Frequency spiking convolution, FSC (section III-D)."""

import numpy as np
import torch
from torch import Tensor, nn

from signal_sgn.model.config import ModelConfig
from signal_sgn.model.fused.product import product
from signal_sgn.model.layers import Projection, SpikingLayer
from signal_sgn.model.neuron import Population, normalised


class FrequencyConv(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, joints: int, config: ModelConfig) -> None:
        super().__init__()
        self.lead = SpikingLayer(in_channels, out_channels, config, 3) if config.frequency_lead else None
        width = out_channels if self.lead else in_channels
        self.window = nn.Parameter(torch.ones(joints))
        self.real = Projection(width, out_channels)
        self.imag = Projection(width, out_channels)
        self.plus_lif = Population(config)
        self.minus_lif = Population(config)
        self.plus_out = SpikingLayer(out_channels, out_channels, config)
        self.minus_out = SpikingLayer(out_channels, out_channels, config)

    def windowed_dft(self) -> Tensor:
        """[real or imaginary, frequency, joint]. At a skeleton's size a matrix is quicker than an FFT."""
        return torch.from_numpy(dft_matrices(len(self.window))).to(self.window) * self.window

    def forward(self, x: Tensor) -> Tensor:
        x = self.lead(x) if self.lead else x
        # Eq. 7, with the convolutions before the DFT, where they read spikes.
        real, imag = (
            normalised(product(matrix, part.weigh(x)), part.norm)
            for matrix, part in zip(self.windowed_dft(), (self.real, self.imag), strict=True)
        )
        plus, minus = self.plus_lif(real + imag), self.minus_lif(real - imag)  # Eq. 8
        return self.plus_out(plus) + self.minus_out(minus)  # Eq. 9


def dft_matrices(size: int) -> np.ndarray:
    """The full, unnormalised DFT. Rounding makes its zeros exact, so that they are not counted as work."""
    angle = -2 * np.pi * (np.outer(np.arange(size), np.arange(size)) % size) / size
    return np.stack([np.cos(angle), np.sin(angle)]).round(12)
