"""Signal-SGN++ as a whole (Figure 2)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from signal_sgn.model.attention import TopologyShiftAttention
from signal_sgn.model.config import ModelConfig
from signal_sgn.model.encoder import Encoder
from signal_sgn.model.frequency import FrequencyConv
from signal_sgn.model.graph_conv import GraphConv
from signal_sgn.model.layers import SpikingLayer
from signal_sgn.model.neuron import Population
from signal_sgn.model.wavelet import WaveletBranch
from signal_sgn.skeletons.layouts import Layout
from signal_sgn.skeletons.task import Task


class Logits(NamedTuple):
    main: Tensor
    wavelet: Tensor  # from the wavelet feature alone, for the auxiliary loss


class Block(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, layout: Layout, config: ModelConfig) -> None:
        super().__init__()
        self.graph = GraphConv(in_channels, out_channels, layout, config)
        self.attention = TopologyShiftAttention(out_channels, config)
        self.frequency = FrequencyConv(out_channels, out_channels, layout.joints, config)
        self.residual: FrequencyConv | SpikingLayer | None = None
        if in_channels != out_channels and config.residual == "frequency":
            self.residual = FrequencyConv(in_channels, out_channels, layout.joints, config)
        elif in_channels != out_channels:
            self.residual = SpikingLayer(in_channels, out_channels, config)

    def forward(self, x: Tensor) -> Tensor:
        attended = self.attention(self.graph(x), self.graph.topology_score())
        return self.frequency(attended) + attended + (self.residual(x) if self.residual else x)  # Eq. 10


class Network(nn.Module):
    def __init__(self, config: ModelConfig, task: Task) -> None:
        super().__init__()
        self.config, self.task = config, task
        self.encoder = Encoder(task.layout, config)
        self.blocks: list[Block] = []
        widths = (config.encoder_width, *config.widths)
        for number in range(1, len(widths)):
            self.blocks.append(Block(widths[number - 1], widths[number], task.layout, config))
            self.add_module(f"block{number}", self.blocks[-1])
        self.backbone_lif = Population(config)
        self.wavelet = WaveletBranch(widths[-1], config)
        self.dropout = nn.Dropout(config.dropout)
        self.beta = nn.Parameter(torch.tensor(0.42))
        self.classifier = nn.Linear(widths[-1], len(task.class_names))

    def forward(self, clips: Tensor) -> Logits:
        """[batch, frames, persons, joints, 3] -> logits [batch, classes]"""
        x = self.encoder(clips.transpose(0, 1).flatten(1, 2))
        for block in self.blocks:
            x = block(x)
        spikes = self.backbone_lif(x)
        wavelet_spikes = self.wavelet(spikes, self.blocks[-1].graph.topology_score())
        backbone, wavelet = (
            (train.sum(dim=0).mean(dim=1) / len(train)).unflatten(0, (len(clips), -1)).mean(dim=1)
            for train in (spikes, wavelet_spikes)
        )
        wavelet = self.dropout(wavelet)
        return Logits(self.classifier(backbone + self.beta * wavelet), self.classifier(wavelet))  # Eq. 18

    def populations(self) -> dict[str, Population]:
        """By the names that they keep in the exported graph."""
        return {
            name.replace(".", "_"): module
            for name, module in self.named_modules()
            if isinstance(module, Population)
        }

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())
