"""python in_norse.py SEGMENTS DATA"""

import sys
from pathlib import Path

import norse.torch
import torch

from signal_sgn.sim.segmented import SegmentedModel
from signal_sgn.skeletons.datasets import open_dataset


def load(graph):
    module = norse.torch.from_nir(graph, dt=1e-4)

    @torch.no_grad()
    def run(frames):
        state, spikes = None, []
        for frame in torch.from_numpy(frames):
            fired, state = module(frame[None], state)
            spikes.append(fired)
        return torch.stack(spikes).numpy()

    return run


if __name__ == "__main__":
    model = SegmentedModel(sys.argv[1], load)
    for clip in open_dataset(Path(sys.argv[2])).for_evaluation(3):
        print(clip.name, model.task.class_names[model.run(clip).logits.argmax()])
