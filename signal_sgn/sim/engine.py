"""Runs a graph on one person's clip, node by node, and counts what each node does. It prices nothing."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from signal_sgn.graph.graph import Graph
from signal_sgn.sim.operations import Tally, prepare

Values = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Run:
    values: Values  # each node's output, [steps, joints, channels]
    tallies: Mapping[str, Tally]

    @property
    def logits(self) -> np.ndarray:
        return next(reversed(list(self.values.values()))).ravel()


class Engine:
    """Holds no state between clips, so threads may share one."""

    def __init__(self, graph: Graph, persons: int = 1) -> None:
        self.graph = graph
        self._operations = [(node, prepare(graph, node, persons)) for node in graph]

    def run(self, clip: np.ndarray, imposed: Values | None = None) -> Run:
        """Where `imposed` has a node's name, later nodes read that in place of the node's own output."""
        expected = self.graph.signals[self.graph.nodes[0].name].shape
        if clip.shape != expected:
            raise ValueError(f"the graph reads clips of shape {expected}, not {clip.shape}")
        values: dict[str, np.ndarray] = {}
        tallies = {}
        read = {name: self._as_spikes(name, spikes) for name, spikes in (imposed or {}).items()}
        for node, operation in self._operations:
            inputs = [read[name] for name in node.inputs] or [clip]
            values[node.name], tallies[node.name] = operation(*inputs)
            read.setdefault(node.name, values[node.name])
        return Run(values, tallies)

    def run_persons(self, clip: np.ndarray) -> list[Run]:
        """[frames, persons, joints, 3]. Persons share weights, and meet only in the mean of their logits."""
        return [self.run(clip[:, person]) for person in range(clip.shape[1])]

    def _as_spikes(self, name: str, spikes: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(spikes, np.uint8).reshape(self.graph.signals[name].shape)


def mean_logits(persons: list[Run]) -> np.ndarray:
    return np.mean([run.logits for run in persons], axis=0)


class Recounter:
    """Counts some nodes of a graph from the spikes of a run of an equivalent graph."""

    def __init__(self, graph: Graph, names: Collection[str]) -> None:
        self._operations = []
        for node in graph:
            if node.name in names:
                is_read = any(consumer.name in names for consumer in graph.consumers[node.name])
                self._operations.append((node, prepare(graph, node, count_only=not is_read)))

    def recount(self, run: Run) -> dict[str, Tally]:
        values, tallies = dict(run.values), dict(run.tallies)
        for node, operation in self._operations:
            values[node.name], tallies[node.name] = operation(*(values[name] for name in node.inputs))
        return tallies
