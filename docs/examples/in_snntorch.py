"""python in_snntorch.py SEGMENTS DATA"""

import sys
from pathlib import Path

import snntorch
import torch
from snntorch.import_nir import import_from_nir

from signal_sgn.sim.segmented import SegmentedModel
from signal_sgn.skeletons.datasets import open_dataset


def load(graph):
    module = import_from_nir(graph)

    @torch.no_grad()
    def run(frames):
        for neurons in module.modules():
            if isinstance(neurons, snntorch.Leaky):
                neurons.reset_mem()
        return torch.stack([module(frame[None])[0] for frame in torch.from_numpy(frames)]).numpy()

    return run


if __name__ == "__main__":
    model = SegmentedModel(sys.argv[1], load)
    for clip in open_dataset(Path(sys.argv[2])).for_evaluation(3):
        print(clip.name, model.task.class_names[model.run(clip).logits.argmax()])
