"""The passes in their order: reorder, quantise, build the netlist, map it to cores."""

from dataclasses import dataclass

from signal_sgn.deploy.mapping import Mapping, map_to_cores
from signal_sgn.deploy.netlist import build_netlist
from signal_sgn.deploy.profile import Profile
from signal_sgn.deploy.quantise import quantise
from signal_sgn.deploy.reorder import Order, reorder
from signal_sgn.graph.graph import Arithmetic, Graph


@dataclass(frozen=True)
class Deployment:
    source: Graph  # in float, as it was given
    persons: int
    order: Order
    profile: Profile
    mapping: Mapping

    @property
    def graph(self) -> Graph:
        """The graph as it runs."""
        return self.mapping.netlist.graph


def runnable(graph: Graph, arithmetic: Arithmetic, order: Order = "spikes-first") -> Graph:
    graph = reorder(graph, order)
    return quantise(graph) if arithmetic == "loihi" else graph


def deploy(
    graph: Graph, arithmetic: Arithmetic, profile: Profile, order: Order = "spikes-first", persons: int = 1
) -> Deployment:
    netlist = build_netlist(runnable(graph, arithmetic, order))
    return Deployment(graph, persons, order, profile, map_to_cores(netlist, profile.limits))
