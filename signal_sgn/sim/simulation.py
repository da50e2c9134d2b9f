"""Runs a deployment over clips. It keeps running totals, so memory does not grow with their activity."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from signal_sgn.deploy.deployment import Deployment
from signal_sgn.deploy.reorder import reorder
from signal_sgn.parallel import ordered_map
from signal_sgn.predictions import Prediction
from signal_sgn.sim.activity import Activity, BitLayout
from signal_sgn.sim.energy import ACCOUNTS, ROWS, Accountant, Counts
from signal_sgn.sim.engine import mean_logits
from signal_sgn.sim.operations import Tally
from signal_sgn.sim.other_order import OtherOrder
from signal_sgn.sim.runner import Runner
from signal_sgn.sim.traffic import Count, TrafficCounter
from signal_sgn.skeletons.sources import ClipSource
from signal_sgn.skeletons.task import Task

_PRICED_TOGETHER = 16  # clips
_DIGIT_BITS = 20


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
    return Simulator(deployment, task).simulate(clips, threads)


class Simulator:
    def __init__(self, deployment: Deployment, task: Task) -> None:
        self._task, self.runner = task, Runner(deployment.graph, task.persons)
        self._meter = Meter(deployment, self.runner.layout, task.persons)

    def simulate(self, clips: Iterable[ClipSource], threads: int = 1) -> Simulation:
        waiting = iter(clips)
        batches = iter(lambda: list(islice(waiting, _PRICED_TOGETHER)), [])
        return self._meter.total(
            ordered_map(lambda batch: self._meter.read(map(self._run, batch)), batches, threads)
        )

    def _run(self, source: ClipSource) -> tuple[list[Activity], Prediction]:
        clip = self._task.load(source)
        persons = self.runner.run_persons(self._task.resample(clip))
        return persons, Prediction.of(clip, mean_logits(persons))


class Reading(NamedTuple):
    """Of a few clips."""

    results: list[ClipResult]
    tallies: np.ndarray
    traffic: np.ndarray
    energy_fj: np.ndarray  # [clips, ROWS, nodes]


class Meter:
    """Counts and prices the activity of a deployment."""

    def __init__(self, deployment: Deployment, layout: BitLayout, persons: int = 1) -> None:
        self._deployment = deployment
        self._counter = TrafficCounter(deployment.mapping, layout, persons)
        self._accountant = Accountant(
            reorder(deployment.source, "paper"), deployment.graph, deployment.profile
        )
        self._other_order = OtherOrder(deployment, layout)
        self._sides = np.array([(not node.on_chip, node.on_chip) for node in deployment.graph])

    def read(self, clips: Iterable[tuple[list[Activity], Prediction]]) -> Reading:
        arrays, predictions, latencies = [], [], []
        for persons, prediction in clips:
            traffic = self._counter.count(persons)
            other = sum(self._other_order.count(person) for person in persons)
            arrays.append(([person.tallies for person in persons], other, traffic.by_node))
            predictions.append(prediction)
            latencies.append(self._accountant.latency_ns(traffic))
        tallies, other_order, by_node = map(np.array, zip(*arrays, strict=True))
        orders = {
            "paper": other_order,
            "spikes-first": other_order,
            self._deployment.order: tallies.sum(axis=1),
        }
        energy = self._accountant.price(Counts(tallies, orders["paper"], orders["spikes-first"], by_node))
        results = map(ClipResult, predictions, energy[:, : len(ACCOUNTS)] @ self._sides, latencies)
        return Reading(list(results), tallies.sum(axis=(0, 1)), by_node.sum(axis=0), energy)

    def total(self, readings: Iterable[Reading]) -> Simulation:
        nodes = len(self._sides)
        total = Simulation(
            self._deployment,
            dense_operations=self._accountant.dense.tolist(),
            tallies=np.zeros((nodes, len(Tally._fields)), object),
            traffic=np.zeros((nodes, len(Count)), object),
            energy_fj=np.zeros((len(ROWS), nodes), object),
            energy_squares=np.zeros((len(ACCOUNTS), nodes), object),
        )
        # Squares pass 64 bits, and Python's integers are slow, so they are summed digit by digit.
        shifts, products = _DIGIT_BITS * np.arange(3), np.zeros((3, 3, len(ACCOUNTS), nodes), np.int64)
        for reading in readings:
            total.clips += reading.results
            total.tallies += reading.tallies
            total.traffic += reading.traffic
            total.energy_fj += reading.energy_fj.sum(axis=0)
            digits = reading.energy_fj[:, : len(ACCOUNTS)] >> shifts[:, None, None, None] & (
                2**_DIGIT_BITS - 1
            )
            products += np.einsum("icav,jcav->ijav", digits, digits)
        total.energy_squares += (
            products.astype(object) << np.add.outer(shifts, shifts)[..., None, None]
        ).sum(axis=(0, 1))
        return total
