"""Runs a deployment over clips, and keeps running totals, so that memory does not grow with their activity."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from signal_sgn.deploy.deployment import Deployment
from signal_sgn.deploy.reorder import Order, reorder
from signal_sgn.parallel import ordered_map
from signal_sgn.predictions import Prediction
from signal_sgn.sim.energy import ACCOUNTS, ROWS, Accountant, ClipCounts, Tallies
from signal_sgn.sim.engine import Engine, Recounter, Run, mean_logits
from signal_sgn.sim.operations import Tally
from signal_sgn.sim.traffic import Count, TrafficCounter
from signal_sgn.skeletons.sources import ClipSource


@dataclass(frozen=True, slots=True)
class ClipResult:
    prediction: Prediction
    energy_fj: np.ndarray  # [ACCOUNTS, (host, chip)]
    latency_ns: float | None


@dataclass
class Simulation:
    """Sums over all clips, for each node of the deployed graph. Python's integers cannot overflow."""

    deployment: Deployment
    dense_operations: list[int]  # of one person's clip, as the formula sees them
    tallies: np.ndarray  # [nodes, Tally]
    traffic: np.ndarray  # [nodes, Count]
    energy_fj: np.ndarray  # [ROWS, nodes]
    energy_squares: np.ndarray  # [ACCOUNTS, nodes]
    clips: list[ClipResult] = field(default_factory=list)

    @property
    def predictions(self) -> list[Prediction]:
        return [clip.prediction for clip in self.clips]

    def adopt(self, logits: np.ndarray) -> None:
        """Report the answers of another back end, [clips, classes], beside the engine's counts."""
        self.clips = [
            replace(clip, prediction=replace(clip.prediction, logits=row))
            for clip, row in zip(self.clips, logits, strict=True)
        ]


def simulate(deployment: Deployment, clips: Iterable[ClipSource], threads: int = 1) -> Simulation:
    graph, task = deployment.graph, deployment.model.task
    engine, counter = Engine(graph, task.persons), TrafficCounter(deployment.mapping)
    accountant = Accountant(reorder(deployment.model.graph, "paper"), graph, deployment.profile)
    paper_order, spikes_first = (_Order(deployment, order) for order in ("paper", "spikes-first"))
    sides = np.array([(not node.on_chip, node.on_chip) for node in graph])

    def run_clip(source: ClipSource) -> tuple[ClipResult, np.ndarray, np.ndarray, np.ndarray]:
        clip = task.load(source)
        runs = engine.run_persons(task.resample(clip))
        deployed: list[Tallies] = [run.tallies for run in runs]
        counts = ClipCounts(deployed, paper_order.count(runs), spikes_first.count(runs), counter.count(runs))
        energy = accountant.price(counts)
        result = ClipResult(
            Prediction.of(clip, mean_logits(runs)),
            energy[: len(ACCOUNTS)] @ sides,
            accountant.latency_ns(counts.traffic),
        )
        tallies = np.array([list(person.values()) for person in deployed]).sum(axis=0)
        return result, tallies, counts.traffic.by_node, energy

    nodes = len(graph.nodes)
    shapes = (nodes, len(Tally._fields)), (nodes, len(Count)), (len(ROWS), nodes), (len(ACCOUNTS), nodes)
    dense = [layer.dense for layer in accountant.layers]
    total = Simulation(deployment, dense, *(np.zeros(shape, object) for shape in shapes))
    for result, tallies, traffic, energy in ordered_map(run_clip, clips, threads):
        total.clips.append(result)
        total.tallies += tallies
        total.traffic += traffic
        total.energy_fj += energy
        total.energy_squares += energy[: len(ACCOUNTS)].astype(object) ** 2
    return total


class _Order:
    """The counts that a run would have had in a given order of operations, from the same spikes."""

    def __init__(self, deployment: Deployment, order: Order) -> None:
        other = reorder(deployment.model.graph, order)
        moved = {name for name, position in other.index.items() if deployment.graph.index[name] != position}
        readers = {node.name for name in moved for node in other.consumers[name]} - set(other.populations)
        self._recounter = Recounter(other, moved | readers)

    def count(self, runs: list[Run]) -> list[Tallies]:
        return [self._recounter.recount(run) for run in runs]
