"""Multi-scale wavelet fusion, MWTF, with its topology-aware unit, TATF (section III-E)."""

import torch
from torch import Tensor, nn

from signal_sgn.model.attention import rank_neighbours
from signal_sgn.model.config import ModelConfig
from signal_sgn.model.layers import SpikingLayer
from signal_sgn.model.wavelet_filters import legendre_filters, upsampling_matrix

_PEAK_MEMORY = 0.99


class WaveletBranch(nn.Module):
    low: Tensor
    high: Tensor
    peak: Tensor

    def __init__(self, channels: int, config: ModelConfig) -> None:
        super().__init__()
        width, order = config.wavelet_width, config.wavelet_order
        self.levels, self.neighbours = config.wavelet_levels, config.wavelet_neighbours
        self.grouped = nn.Conv2d(channels, width, 3, padding=1, groups=config.wavelet_groups, bias=False)
        self.narrow = nn.Conv2d(width, order, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(order)
        # Stored with the weights, so that a checkpoint does not depend on a machine's QR routine.
        for name, matrix in zip(("low", "high"), legendre_filters(order), strict=True):
            self.register_buffer(name, torch.tensor(matrix, dtype=torch.float32))
        self.strength = nn.Parameter(torch.tensor(0.1))  # lambda
        # The largest fused value of recent batches. It sets the range of the integer messages to the chip.
        self.register_buffer("peak", torch.tensor(8.0))
        self.out = SpikingLayer(order, channels, config)

    def padded_steps(self, steps: int) -> int:
        return max(1 << (steps - 1).bit_length(), 1 << self.levels)

    def neighbourhood(self, topology: Tensor) -> Tensor:
        """The mean of Eqs. 15 and 16, as [target, source]."""
        chosen = rank_neighbours(topology.detach(), self.neighbours)
        return torch.zeros_like(topology).scatter_(-1, chosen, 1 / chosen.shape[-1])

    def decompose(self, x: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Eq. 14: the (scaling, detail) coefficients of each level."""
        x = x[torch.arange(self.padded_steps(len(x)), device=x.device) % len(x)]
        bands = []
        for _ in range(self.levels):
            pairs = torch.cat([x[0::2], x[1::2]], dim=-1)
            x = pairs @ self.low.T
            bands.append((x, pairs @ self.high.T))
        return bands

    def fuse(self, x: Tensor, topology: Tensor) -> Tensor:
        """Eq. 17 summed over all levels but the last, which adds only its scaling coefficients."""
        *finer, (coarsest, _) = self.decompose(x)
        mean = self.strength * self.neighbourhood(topology)
        fused = _upsample(coarsest, len(x))
        for scaling, detail in finer:
            # Time and joints are separate axes, so fusing before upsampling gives the same for less.
            fused = fused + _upsample(detail + mean @ scaling, len(x))
        return fused

    def forward(self, spikes: Tensor, topology: Tensor) -> Tensor:
        image = spikes.transpose(0, 1).contiguous().permute(0, 3, 1, 2)  # [batch, channels, steps, joints]
        fused = self.fuse(self.norm(self.narrow(self.grouped(image))).permute(2, 0, 3, 1), topology)
        if self.norm.training:
            self.peak.copy_(torch.maximum(self.peak * _PEAK_MEMORY, fused.detach().abs().max()))
        return self.out(fused)


def _upsample(x: Tensor, steps: int) -> Tensor:
    return torch.tensordot(torch.from_numpy(upsampling_matrix(len(x), steps).T).to(x), x, dims=1)
