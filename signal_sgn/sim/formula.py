"""The paper's estimate (Eqs. 19 and 20): each layer's dense operations, times the firing rate upstream."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from math import prod

from signal_sgn.graph import ops
from signal_sgn.graph.graph import Graph, Node
from signal_sgn.sim.operations import Tally


class Billing(Enum):
    """How the formula treats a node."""

    FIRST_LAYER = auto()  # no spikes upstream: every operation is a MAC
    SPIKES_IN = auto()
    VALUES_IN = auto()  # billed by the spikes further upstream, though it reads real values
    ATTENTION = auto()
    LEFT_OUT = auto()


@dataclass(frozen=True)
class FormulaLayer:
    billing: Billing
    # Dense operations over all steps, each with the spike trains whose mean rate scales them.
    terms: tuple[tuple[int, tuple[str, ...]], ...] = ()

    @property
    def dense(self) -> int:
        return sum(operations for operations, _ in self.terms)

    def synaptic_operations(self, graph: Graph, tallies: Mapping[str, Tally]) -> int:
        """Eq. 19, to the nearest whole operation."""
        total = 0
        for operations, trains in self.terms:
            spikes = sum(tallies[name].sent for name in trains)
            cells = sum(graph.signals[name].cells for name in trains)
            total += (2 * operations * spikes + cells) // (2 * cells) if trains else 0
        return total


def formula_layer(graph: Graph, node: Node) -> FormulaLayer:
    op, signal = node.op, graph.signals[node.name]
    if isinstance(op, ops.Route):
        scores, routing = (
            (signal.cells * signal.joints, node.inputs[:1]),
            (signal.cells * op.neighbours, node.inputs[-1:]),
        )
        return FormulaLayer(Billing.ATTENTION, (scores, routing) if len(node.inputs) > 1 else (routing,))
    if isinstance(op, ops.Conv):
        dense = signal.cells * prod(op.weight.shape[:3]) // op.groups
    elif isinstance(op, ops.JointMix | ops.TimeMix):
        dense = signal.cells * len(op.weight)
    elif isinstance(op, ops.Sparse):
        dense = signal.steps * len(op.weight)
    else:
        return FormulaLayer(Billing.LEFT_OUT)
    trains = _spikes_upstream(graph, node)
    billing = Billing.SPIKES_IN if trains == node.inputs else Billing.VALUES_IN
    return FormulaLayer(billing if trains else Billing.FIRST_LAYER, ((dense, trains),))


def _spikes_upstream(graph: Graph, node: Node) -> tuple[str, ...]:
    reached, waiting = set(), list(node.inputs)
    while waiting:
        if (name := waiting.pop()) not in reached and not graph.signals[name].trains:
            waiting += graph[name].inputs
        reached.add(name)
    return tuple(sorted(name for name in reached if graph.signals[name].trains))
