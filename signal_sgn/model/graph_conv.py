"""Spiking graph convolution, 1D-SGC (section III-B)."""

import numpy as np
import torch
from torch import Tensor, nn

from signal_sgn.model.config import ModelConfig
from signal_sgn.model.fused.product import product
from signal_sgn.model.layers import Projection, SpikingLayer
from signal_sgn.model.neuron import Population
from signal_sgn.skeletons.layouts import Layout


class GraphConv(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, layout: Layout, config: ModelConfig) -> None:
        super().__init__()
        adjacency = layout.normalised_adjacency()
        powers = np.stack([np.linalg.matrix_power(adjacency, n) for n in range(config.topologies)])
        self.skeleton_score = np.abs(powers).sum(axis=0).astype(np.float32)
        self.topologies = nn.Parameter(torch.tensor(powers, dtype=torch.float32))  # PA[n, source, target]
        # A sum of convolutions is one convolution of their inputs side by side.
        self.conv = Projection(config.topologies * in_channels, out_channels)
        self.lif = Population(config)
        self.skip = SpikingLayer(in_channels, out_channels, config)

    def topology_score(self, learned: bool = True) -> Tensor:
        """Eq. 4, as [target, source], from the matrices as they are or as they began."""
        if not learned:
            return self.topologies.new_tensor(self.skeleton_score)
        return self.topologies.abs().sum(dim=0).T

    @torch.no_grad()
    def prune(self, share: float) -> None:
        """Zero that share of the entries, the smallest. Each one saves a MAC for every step and channel."""
        if count := int(share * self.topologies.numel()):
            entries = self.topologies.view(-1)
            entries[entries.abs().argsort(stable=True)[:count]] = 0

    def forward(self, x: Tensor) -> Tensor:
        """Eqs. 2 and 3, with the convolutions before the mixing, where they read spikes."""
        kernels = self.conv.weight.view(len(self.topologies), x.shape[-1], -1).transpose(0, 1)
        convolved = product(x.flatten(0, -2), kernels.flatten(1)).view(*x.shape[:2], -1, kernels.shape[-1])
        mixing = self.topologies.permute(2, 1, 0).flatten(1)  # [target, source x n]
        return self.lif(product(mixing, convolved), self.conv.norm) + self.skip(x)
