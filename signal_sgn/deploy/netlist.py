"""A graph as a chip holds it: groups of neurons joined by connections, in step with the host.

A connection can only end on neurons, so wherever the graph passes a sum or a convolution's result onward,
a group of relay neurons receives it and sends it on as graded spikes. Each connection takes one step, and
is delayed further until it meets the slowest branch.
"""

from dataclasses import dataclass

import numpy as np

from signal_sgn.graph import ops
from signal_sgn.graph.graph import Graph, Node


@dataclass(frozen=True)
class Connection:
    node: str  # the graph's node that it belongs to
    op: ops.Synapses
    source: str
    target: str
    delay: int  # steps beyond the one that every connection takes
    reads: str  # its source, or in a loop the node that holds its source's last step


@dataclass(frozen=True)
class HostStage:
    """The host's nodes that make one signal for the chip, or the logits."""

    nodes: tuple[str, ...]  # the last is the one that it sends
    inputs: tuple[str, ...]  # groups on the chip
    whole_clip: bool  # whether it waits for a clip's last step before it sends the first


@dataclass(frozen=True)
class Netlist:
    graph: Graph
    groups: tuple[str, ...]  # populations and relays, named after their nodes
    connections: tuple[Connection, ...]
    stages: tuple[HostStage, ...]
    start: dict[str, int]  # the step, from 0, in which each group or stage sends a clip's first frame

    def is_relay(self, group: str) -> bool:
        return not isinstance(self.graph[group].op, ops.Population)

    @property
    def frames(self) -> int:
        return self.graph.signals[self.graph.nodes[0].name].steps

    def steps(self, passes: int) -> int:
        """The steps that this many clips of one person take, back to back."""
        ends = [self.start[name] + self.graph.signals[name].steps for name in self.start]
        # A loop's last message arrives after every group has finished.
        ends += [self.start[connection.source] + 1 + self.frames for connection in self.connections]
        return max(ends) + self.frames * (passes - 1)


def build_netlist(graph: Graph) -> Netlist:
    groups, connections, stages = [], [], []
    start: dict[str, int] = {}
    for node in graph:
        consumers = graph.consumers[node.name]
        if not node.on_chip:
            if isinstance(node.op, ops.Output) or any(consumer.on_chip for consumer in consumers):
                stages.append(stage := _stage(graph, node))
                arrival = max((start[name] for name in stage.inputs), default=0)
                wait = max((graph.signals[name].steps - 1 for name in stage.inputs), default=0)
                start[node.name] = arrival + wait * stage.whole_clip
        elif isinstance(node.op, ops.Previous):
            continue
        elif incoming := _incoming(graph, node):
            groups.append(node.name)
            start[node.name] = 1 + max(start.get(reads, 0) for _, _, reads in incoming)
            for owner, op, reads in incoming:
                # A loop's step of delay is the one that its connection takes anyway.
                source = reads if reads in start else graph[reads].inputs[0]
                delay = start[node.name] - 1 - start[reads] if reads in start else 0
                connections.append(Connection(owner, op, source, node.name, delay, reads))
    return Netlist(graph, tuple(groups), tuple(connections), tuple(stages), start)


def _incoming(graph: Graph, node: Node) -> list[tuple[str, ops.Synapses, str]]:
    """The (owner, synapses, source) of each connection that ends on a chip node."""
    if graph.accumulates(node):
        owners = [graph[name] for name in node.inputs]
    elif isinstance(node.op, ops.Sum | ops.Delay):
        one_to_one = ops.Wire(np.ones(graph.signals[node.name].shape[1:], np.int32))
        return [(node.name, one_to_one, source) for source in node.inputs]
    else:
        readers = graph.consumers[node.name]
        owners = [] if readers and all(map(graph.accumulates, readers)) else [node]
    return [(owner.name, owner.op, owner.inputs[0]) for owner in owners if isinstance(owner.op, ops.Synapses)]


def _stage(graph: Graph, last: Node) -> HostStage:
    needed = {last.name}
    for node in reversed(graph.nodes):
        if node.name in needed and not node.on_chip:
            needed.update(node.inputs)
    nodes = [node for node in graph if node.name in needed]
    return HostStage(
        nodes=tuple(node.name for node in nodes if not node.on_chip),
        inputs=tuple(node.name for node in nodes if node.on_chip),
        whole_clip=any(ops.spans_steps(node.op) for node in nodes if not node.on_chip),
    )
