"""Collects the nodes of a graph, and knows the signal that each one makes."""

import numpy as np

from signal_sgn.graph import ops
from signal_sgn.graph.graph import Graph, Node, Placement
from signal_sgn.graph.signal import Signal


class Builder:
    """Each method that adds a node returns its name."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.signals: dict[str, Signal] = {}

    def graph(self) -> Graph:
        return Graph(tuple(self.nodes))

    def op(self, name: str) -> ops.Op:
        return next(node.op for node in self.nodes if node.name == name)

    def add(self, node: Node) -> str:
        self.nodes.append(node)
        self.signals[node.name] = node.op.output(*(self.signals[name] for name in node.inputs))
        return node.name

    def host(self, name: str, op: ops.Op, *inputs: str) -> str:
        return self.add(Node(name, op, inputs, Placement.HOST))

    def chip(self, name: str, op: ops.Op, *inputs: str) -> str:
        return self.add(Node(name, op, inputs, Placement.CHIP))

    def scale(self, weight: float, source: str) -> ops.Scale:
        return ops.Scale(np.full(self.signals[source].shape[1:], weight, np.float64))
