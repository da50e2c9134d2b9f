"""Runs a deployment over clips. It keeps running totals, so memory does not grow with their activity."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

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
from signal_sgn.skeletons.task import Task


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


def simulate(deployment: Deployment, task: Task, clips: Iterable[ClipSource], threads: int = 1) -> Simulation:
    engine, meter = Engine(deployment.graph, task.persons), Meter(deployment)

    def run_clip(source: ClipSource) -> Reading:
        clip = task.load(source)
        runs = engine.run_persons(task.resample(clip))
        return meter.read(runs, Prediction.of(clip, mean_logits(runs)))

    return meter.total(ordered_map(run_clip, clips, threads))


class Reading(NamedTuple):
    result: ClipResult
    tallies: np.ndarray
    traffic: np.ndarray
    energy_fj: np.ndarray


class Meter:
    """Counts and prices the runs of a deployment."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._counter = TrafficCounter(deployment.mapping)
        self._accountant = Accountant(
            reorder(deployment.source, "paper"), deployment.graph, deployment.profile
        )
        self._orders = _Order(deployment, "paper"), _Order(deployment, "spikes-first")
        self._sides = np.array([(not node.on_chip, node.on_chip) for node in deployment.graph])

    def read(self, persons: list[Run], prediction: Prediction) -> Reading:
        deployed: list[Tallies] = [run.tallies for run in persons]
        paper_order, spikes_first = (order.count(persons) for order in self._orders)
        traffic = self._counter.count(persons)
        energy = self._accountant.price(ClipCounts(deployed, paper_order, spikes_first, traffic))
        result = ClipResult(
            prediction, energy[: len(ACCOUNTS)] @ self._sides, self._accountant.latency_ns(traffic)
        )
        tallies = np.array([list(person.values()) for person in deployed]).sum(axis=0)
        return Reading(result, tallies, traffic.by_node, energy)

    def total(self, readings: Iterable[Reading]) -> Simulation:
        nodes = len(self._sides)
        total = Simulation(
            self._deployment,
            dense_operations=[layer.dense for layer in self._accountant.layers],
            tallies=np.zeros((nodes, len(Tally._fields)), object),
            traffic=np.zeros((nodes, len(Count)), object),
            energy_fj=np.zeros((len(ROWS), nodes), object),
            energy_squares=np.zeros((len(ACCOUNTS), nodes), object),
        )
        for reading in readings:
            total.clips.append(reading.result)
            total.tallies += reading.tallies
            total.traffic += reading.traffic
            total.energy_fj += reading.energy_fj
            total.energy_squares += reading.energy_fj[: len(ACCOUNTS)].astype(object) ** 2
        return total


class _Order:
    """The counts that a run would have had in a given order of operations, from the same spikes."""

    def __init__(self, deployment: Deployment, order: Order) -> None:
        other = reorder(deployment.source, order)
        moved = {name for name, position in other.index.items() if deployment.graph.index[name] != position}
        readers = {node.name for name in moved for node in other.consumers[name]} - set(other.populations)
        self._recounter = Recounter(other, moved | readers)

    def count(self, runs: list[Run]) -> list[Tallies]:
        return [self._recounter.recount(run) for run in runs]
