"""The passes in their order: reorder, quantise, build the netlist, map it to cores."""

from dataclasses import dataclass

from signal_sgn.deploy.mapping import Mapping, map_to_cores
from signal_sgn.deploy.netlist import build_netlist
from signal_sgn.deploy.profile import Profile
from signal_sgn.deploy.quantise import quantise
from signal_sgn.deploy.reorder import Order, reorder
from signal_sgn.graph.graph import Arithmetic, Graph, Model


@dataclass(frozen=True)
class Deployment:
    model: Model
    order: Order
    profile: Profile
    mapping: Mapping

    @property
    def graph(self) -> Graph:
        """The graph as it runs."""
        return self.mapping.netlist.graph

    @property
    def persons(self) -> int:
        return self.model.task.persons


def runnable(graph: Graph, arithmetic: Arithmetic, order: Order = "spikes-first") -> Graph:
    graph = reorder(graph, order)
    return quantise(graph) if arithmetic == "loihi" else graph


def deploy(
    model: Model, arithmetic: Arithmetic, profile: Profile, order: Order = "spikes-first"
) -> Deployment:
    netlist = build_netlist(runnable(model.graph, arithmetic, order))
    return Deployment(model, order, profile, map_to_cores(netlist, profile.limits))
