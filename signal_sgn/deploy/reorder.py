"""The pass that convolves spikes before joint mixing and the DFT, and its inverse.

Mixing acts along joints and a 1x1 convolution along channels, and biases belong to the neurons, so the
two commute. With the convolution first it sees sparse spikes instead of dense real values.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from signal_sgn.graph import ops
from signal_sgn.graph.graph import Graph

Order = Literal["spikes-first", "paper"]


def reorder(graph: Graph, order: Order) -> Graph:
    if graph.lowered:
        raise ValueError("reorder before lowering: rounded operations do not commute")
    if order == "paper":
        return _swap(graph, _is_pointwise, _is_shared_mix)
    return _swap(graph, _is_shared_mix, _is_pointwise)


def _is_pointwise(op: ops.Op) -> bool:
    return isinstance(op, ops.Conv) and op.is_pointwise and op.bias is None


def _is_shared_mix(op: ops.Op) -> bool:
    return isinstance(op, ops.JointMix) and op.weight.shape[-1] == 1 and op.bias is None


def _swap(graph: Graph, leads: Callable[[ops.Op], bool], follows: Callable[[ops.Op], bool]) -> Graph:
    """Exchange each such pair that reads spikes. Both nodes keep their names, weights and placement."""
    pairs = [
        (first, graph.consumers[first.name][0])
        for first in graph
        if leads(first.op)
        and graph.signals[first.inputs[0]].trains
        and [follows(consumer.op) for consumer in graph.consumers[first.name]] == [True]
    ]
    renamed = {second.name: first.name for first, second in pairs}
    nodes = [replace(node, inputs=tuple(renamed.get(name, name) for name in node.inputs)) for node in graph]
    for first, second in pairs:
        nodes[graph.index[first.name]] = replace(second, inputs=first.inputs)
        nodes[graph.index[second.name]] = replace(first, inputs=(second.name,))
    return Graph(tuple(nodes))
