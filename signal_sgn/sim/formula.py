"""The paper's estimate (Eqs. 19 and 20): each layer's dense operations, times the firing rate upstream."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from math import prod

import numpy as np

from signal_sgn.graph import ops
from signal_sgn.graph.graph import MAX_TRAINS, Graph, Node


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


class Formula:
    """The layers of a graph as it was trained, in the order of `names`."""

    def __init__(self, graph: Graph, names: Sequence[str]) -> None:
        self.layers = [_layer(graph, graph[name]) for name in names]
        index = {name: position for position, name in enumerate(names)}
        terms = [(n, *term) for n, layer in enumerate(self.layers) for term in layer.terms if term[1]]
        self._owners = np.array([owner for owner, _, _ in terms], int)
        self._trains = np.array([index[name] for *_, trains in terms for name in trains], int)
        self._starts = np.cumsum([0, *(len(trains) for *_, trains in terms)])[:-1]
        sizes = [(dense, sum(graph.signals[name].cells for name in trains)) for _, dense, trains in terms]
        is_vast = any(4 * MAX_TRAINS * dense * cells >= 2**63 for dense, cells in sizes)
        self._dense, self._cells = np.array(sizes, object if is_vast else np.int64).reshape(-1, 2).T

    def synaptic_operations(self, sent: np.ndarray) -> np.ndarray:
        """Eq. 19, to the nearest whole operation, from the spikes of [..., nodes]."""
        spikes, operations = (
            np.add.reduceat(sent[..., self._trains], self._starts, axis=-1),
            np.zeros_like(sent),
        )
        by_term = (2 * self._dense * spikes + self._cells) // (2 * self._cells)
        np.add.at(operations.T, self._owners, by_term.astype(np.int64).T)
        return operations


def _layer(graph: Graph, node: Node) -> FormulaLayer:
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
