"""Runs a graph on one person's clip, node by node, and counts what each node does. It prices nothing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from signal_sgn.graph.graph import Graph
from signal_sgn.sim.operations import REMEMBERING, Tally, prepare

Values = Mapping[str, np.ndarray]
Memories = dict[str, dict[str, Any]]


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
        """For a graph with one input."""
        return self.run_inputs({self.graph.nodes[0].name: clip}, imposed)

    def run_inputs(self, inputs: Values, imposed: Values | None = None) -> Run:
        """Where `imposed` has a population's name, later nodes read that in place of its own spikes."""
        for name, values in inputs.items():
            if values.shape != self.graph.signals[name].shape:
                raise ValueError(f"{name} has shape {self.graph.signals[name].shape}, not {values.shape}")
        read = {name: self._as_spikes(name, spikes) for name, spikes in (imposed or {}).items()}
        memories: Memories = defaultdict(dict)
        return (
            self._step_by_step(inputs, read, memories)
            if self.graph.loops
            else self._pass(inputs, read, memories)
        )

    def _pass(self, given: Values, read: dict[str, np.ndarray], memories: Memories) -> Run:
        values, tallies = {}, {}
        for node, operation in self._operations:
            name = node.name
            inputs = [given[name]] if name in given else [read[source] for source in node.inputs]
            memory = {"memory": memories[name]} if isinstance(node.op, REMEMBERING) else {}
            values[name], tallies[name] = operation(*inputs, **memory)
            read.setdefault(name, values[name])
        return Run(values, tallies)

    def _step_by_step(self, inputs: Values, imposed: Values, memories: Memories) -> Run:
        """A loop needs each step's result for the next, so a pass can cover only one."""
        graph = self.graph
        values: dict[str, np.ndarray] = {}
        totals = np.zeros((len(graph.nodes), len(Tally._fields)), np.int64)
        last = {node.name: silence(graph, node.name)[:1] for node in graph.loops}
        for step in range(steps := graph.signals[graph.nodes[0].name].steps):
            given, read = (
                {name: x[step : step + 1] for name, x in signals.items()} for signals in (inputs, imposed)
            )
            run = self._pass(given | last, read, memories)
            last = {node.name: read[node.inputs[0]] for node in graph.loops}
            values = values or {
                name: np.empty((steps, *x.shape[1:]), x.dtype) for name, x in run.values.items()
            }
            for name, x in run.values.items():
                values[name][step] = x[0]
            totals += list(run.tallies.values())
        return Run(values, {name: Tally(*row) for name, row in zip(values, totals.tolist(), strict=True)})

    def _as_spikes(self, name: str, spikes: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(spikes, np.uint8).reshape(self.graph.signals[name].shape)


def silence(graph: Graph, name: str) -> np.ndarray:
    signal = graph.signals[name]
    return np.zeros(signal.shape, np.uint8 if signal.trains else np.int32 if graph.lowered else np.float64)


def mean_logits(persons: Sequence[Any]) -> np.ndarray:
    """Of runs or activities."""
    return np.add.reduce([person.logits for person in persons]) / len(persons)
