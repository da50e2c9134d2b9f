"""Collects a graph's nodes, and folds batch norm into the layers that carry it."""

import numpy as np
from torch import Tensor, nn

from signal_sgn.graph import ops
from signal_sgn.graph.graph import Graph, Node, Placement
from signal_sgn.graph.signal import Signal
from signal_sgn.model.layers import Projection, SpikingLayer
from signal_sgn.model.neuron import Population


def array(tensor: Tensor) -> np.ndarray:
    """In float64, so that folding moves no membrane across its threshold."""
    return tensor.detach().cpu().double().numpy().copy()


def norm_terms(norm: nn.BatchNorm1d | nn.BatchNorm2d) -> tuple[np.ndarray, np.ndarray]:
    """A trained batch norm as y = gain x + offset."""
    assert norm.running_var is not None and norm.running_mean is not None
    gain = array(norm.weight) / np.sqrt(array(norm.running_var) + norm.eps)
    return gain, array(norm.bias) - gain * array(norm.running_mean)


def folded(projection: Projection) -> tuple[np.ndarray, np.ndarray]:
    """The weight, as ops.Conv holds it, and the bias."""
    gain, offset = norm_terms(projection.norm)
    return array(projection.weight)[None] * gain, offset


class Builder:
    """Each method adds nodes and returns the name of the last."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self.signals: dict[str, Signal] = {}

    def graph(self) -> Graph:
        return Graph(tuple(self._nodes))

    def host(self, name: str, op: ops.Op, *inputs: str) -> str:
        return self._add(Node(name, op, inputs, Placement.HOST))

    def chip(self, name: str, op: ops.Op, *inputs: str) -> str:
        return self._add(Node(name, op, inputs, Placement.CHIP))

    def scale(self, weight: float, source: str) -> ops.Scale:
        return ops.Scale(np.full(self.signals[source].shape[1:], weight, np.float64))

    def neurons(self, name: str, population: Population, bias: np.ndarray | float, *inputs: str) -> str:
        decay, gain, threshold, _ = population.dynamics
        shape = self.signals[inputs[0]].shape[1:]
        parameters = (np.full(shape, value) for value in (decay, gain, gain * bias, threshold))
        return self.chip(f"{name}_lif", ops.Neurons(*parameters), *inputs)

    def layer(self, name: str, layer: SpikingLayer, source: str) -> str:
        weight, bias = folded(layer.conv)
        return self.neurons(name, layer.lif, bias, self.chip(f"{name}_conv", ops.Conv(weight), source))

    def _add(self, node: Node) -> str:
        self._nodes.append(node)
        self.signals[node.name] = node.op.output(*(self.signals[name] for name in node.inputs))
        return node.name
