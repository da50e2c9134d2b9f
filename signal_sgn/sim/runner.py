"""Runs a graph on the tuned program where there can be one, and otherwise on the general engine."""

import numpy as np

from signal_sgn.graph.graph import Graph
from signal_sgn.sim.activity import Activity, BitLayout
from signal_sgn.sim.engine import Engine
from signal_sgn.sim.fast.instructions import Untuned
from signal_sgn.sim.fast.program import Program


class Runner:
    def __init__(self, graph: Graph, persons: int = 1) -> None:
        self.layout = BitLayout(graph)
        try:
            self.engine: Program | Engine = Program(graph, self.layout, persons)
        except Untuned:
            self.engine = Engine(graph, persons)

    def run(self, clip: np.ndarray) -> Activity:
        """One person's [frames, joints, 3]."""
        result = self.engine.run(clip)
        return result if isinstance(result, Activity) else self.layout.pack(result)

    def run_persons(self, clip: np.ndarray) -> list[Activity]:
        """[frames, persons, joints, 3]. Persons share weights, and meet only in the mean of their logits."""
        return [self.run(clip[:, person]) for person in range(clip.shape[1])]

    def spikes(self, persons: list[Activity], population: str) -> np.ndarray:
        """[steps, persons, joints, channels]"""
        return np.stack([self.layout.active(person, population) for person in persons], axis=1)
