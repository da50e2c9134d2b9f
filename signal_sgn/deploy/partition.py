"""How a graph divides between host and chip, and what crosses between them."""

from dataclasses import dataclass

from signal_sgn.graph import ops
from signal_sgn.graph.graph import Graph, Node
from signal_sgn.graph.signal import Signal


@dataclass(frozen=True)
class Crossing:
    name: str  # of the node that sends it
    to_chip: bool
    signal: Signal


def crossings(graph: Graph) -> list[Crossing]:
    return [
        Crossing(node.name, not node.on_chip, graph.signals[node.name])
        for node in graph
        if any(consumer.on_chip != node.on_chip for consumer in graph.consumers[node.name])
    ]


def chip_segments(graph: Graph) -> list[list[Node]]:
    """The groups of chip nodes that are joined without passing through the host, in running order."""
    groups: list[set[str]] = []
    for node in graph:
        if node.on_chip:
            joined = {node.name}.union(*(group for group in groups if group & set(node.inputs)))
            groups = [group for group in groups if not group <= joined] + [joined]
    segments = [[node for node in graph if node.name in group] for group in groups]
    return sorted(segments, key=lambda segment: graph.index[segment[0].name])


def plain_chains(graph: Graph) -> list[list[Node]]:
    """The segments that are convolutions and neurons in turn, with one way in and one way out.

    One that reads a graph's input directly is no part of a skeleton model, and is never written for netx.
    """

    def is_chain(segment: list[Node]) -> bool:
        return (
            len(segment) % 2 == 0
            and not isinstance(graph[segment[0].inputs[0]].op, ops.Input)
            and all(isinstance(node.op, ops.Conv) and node.op.bias is None for node in segment[0::2])
            and all(isinstance(node.op, ops.Population) and len(node.inputs) == 1 for node in segment[1::2])
            and all(len(graph.consumers[node.name]) == 1 for node in segment[:-1])
        )

    return [segment for segment in chip_segments(graph) if is_chain(segment)]
