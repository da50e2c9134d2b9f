"""Skeleton spike encoding (section III-A)."""

import torch
from torch import Tensor, nn

from signal_sgn.model.config import ModelConfig
from signal_sgn.model.layers import Projection
from signal_sgn.model.neuron import Population
from signal_sgn.skeletons.layouts import Layout
from signal_sgn.skeletons.task import MIN_SPAN, Stream


class Encoder(nn.Module):
    def __init__(self, layout: Layout, config: ModelConfig) -> None:
        super().__init__()
        channels = 3 * len(config.streams)
        self.streams = config.streams
        self.origins = layout.bone_origins().tolist()
        self.norm = nn.BatchNorm1d(layout.joints * channels)
        self.conv = Projection(channels, config.encoder_width)
        self.joint_bias = (
            nn.Parameter(0.5 * torch.randn(layout.joints, config.encoder_width))
            if config.joint_bias
            else None
        )
        self.lif = Population(config)

    def forward(self, xyz: Tensor) -> Tensor:
        features = streams_of(xyz, self.streams, self.origins)
        current = self.conv(self.norm(features.flatten(0, 1).flatten(1)).view_as(features))
        return self.lif(current if self.joint_bias is None else current + self.joint_bias)


def streams_of(xyz: Tensor, streams: tuple[Stream, ...], origins: list[int]) -> Tensor:
    """Min-max each axis of [steps, batch, joints, 3] over the clip, then put the streams side by side."""
    low, high = xyz.amin(dim=(0, 2), keepdim=True), xyz.amax(dim=(0, 2), keepdim=True)
    joint = (xyz - low) / torch.where(high - low < MIN_SPAN, torch.inf, high - low)
    features = {
        "joint": joint,
        "bone": joint - joint[:, :, origins],
        "motion": torch.diff(joint, dim=0, append=joint[-1:]),
    }
    return torch.cat([features[name] for name in streams], dim=-1)
