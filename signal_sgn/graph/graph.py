"""A network as named operations in running order, each placed on the host or on the chip."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Literal

import numpy as np

from signal_sgn.errors import InputError, blaming
from signal_sgn.graph import ops
from signal_sgn.graph.signal import Signal
from signal_sgn.skeletons.streams import Stream
from signal_sgn.skeletons.task import Task

MAX_TRAINS = 255  # spike counts are stored in a byte
MAX_CELLS = 2**30  # over all of a graph's signals, for one clip

Arithmetic = Literal["float", "loihi"]


class Placement(StrEnum):
    HOST = "host"
    CHIP = "chip"


@dataclass(frozen=True)
class Node:
    name: str
    op: ops.Op
    inputs: tuple[str, ...]
    placement: Placement

    @property
    def on_chip(self) -> bool:
        return self.placement is Placement.CHIP


@dataclass(frozen=True, eq=False)
class Graph:
    """It is checked when it is made."""

    nodes: tuple[Node, ...]
    lowered: bool = False  # whether it computes in integers
    scales: Mapping[str, float] = field(default_factory=dict)  # then, integer = scale x real value
    signals: dict[str, Signal] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "signals", {})
        for node in self.nodes:
            with blaming(f"node {node.name}"):
                inputs = () if isinstance(node.op, ops.Previous) else node.inputs
                self._check_wiring(node, inputs)
                signal = node.op.output(*(self.signals[name] for name in inputs))
                self._check_contents(node, signal)
            self.signals[node.name] = signal
        for node in self.loops:
            if [self.signals.get(name) for name in node.inputs] != [self.signals[node.name]]:
                raise InputError(f"node {node.name}: its loop brings back another signal than it began with")
        if sum(signal.cells for signal in self.signals.values()) > MAX_CELLS:
            raise InputError(f"one clip would fill more than the limit of {MAX_CELLS:,} values")

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __getitem__(self, name: str) -> Node:
        return self.nodes[self.index[name]]

    @cached_property
    def index(self) -> dict[str, int]:
        return {node.name: position for position, node in enumerate(self.nodes)}

    @cached_property
    def consumers(self) -> dict[str, list[Node]]:
        consumers: dict[str, list[Node]] = {node.name: [] for node in self}
        for node in self:
            for name in node.inputs:
                consumers[name].append(node)
        return consumers

    @cached_property
    def populations(self) -> list[str]:
        return [node.name for node in self if isinstance(node.op, ops.Population)]

    @cached_property
    def loops(self) -> list[Node]:
        return [node for node in self if isinstance(node.op, ops.Previous)]

    def file_stem(self, name: str) -> str:
        """A node's name comes from a file, so it is not trusted as a path. The number keeps stems apart."""
        return f"{self.index[name]:03}_" + "".join(
            c if c.isascii() and c.isalnum() else "_" for c in name[:80]
        )

    def accumulates(self, node: Node) -> bool:
        """Whether it adds currents, which the synapses in front of it must deliver at one scale."""
        is_real = not self.signals[node.name].trains
        return isinstance(node.op, ops.Population) or (isinstance(node.op, ops.Sum) and is_real)

    def _check_wiring(self, node: Node, inputs: tuple[str, ...]) -> None:
        if node.name in self.signals:
            raise InputError("the name is used twice")
        if missing := [name for name in inputs if name not in self.signals]:
            raise InputError(f"reads {missing[0]}, which does not come before it")

    def _check_contents(self, node: Node, signal: Signal) -> None:
        numbers = [value for value in vars(node.op).values() if isinstance(value, np.ndarray | float)]
        if not all(np.isfinite(value).all() for value in numbers):
            raise InputError("holds NaN or infinite parameters")
        if signal.trains > MAX_TRAINS:
            raise InputError(f"sums {signal.trains} spike trains, past the limit of {MAX_TRAINS}")
        if node.on_chip and not _chip_can_run(node.op):
            raise InputError(f"the chip cannot run this {type(node.op).__name__}")
        is_chip_sum = node.on_chip and isinstance(node.op, ops.Sum) and not signal.trains
        if is_chip_sum or isinstance(node.op, ops.Population):
            sources = [source for source in self.nodes if source.name in node.inputs]
            if not node.on_chip or not all(s.on_chip and isinstance(s.op, ops.Synapses) for s in sources):
                raise InputError("neurons run on the chip, and are fed by synapses there")


def _chip_can_run(op: ops.Op) -> bool:
    if isinstance(op, ops.Conv):
        return len(op.weight) == op.groups == op.stride == 1
    return not isinstance(
        op, ops.Input | ops.Output | ops.Normalise | ops.Dft | ops.TimeMix | ops.Pool | ops.Route
    )


@dataclass(frozen=True, eq=False)
class Model:
    """A float graph, and all else that is needed to run it on clips."""

    graph: Graph
    task: Task
    parameters: int
    trained_in: Arithmetic
    trained_on: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # digests of clips

    @property
    def streams(self) -> tuple[Stream, ...]:
        return next(
            (node.op.streams for node in self.graph if isinstance(node.op, ops.Normalise)), ("joint",)
        )

    def __post_init__(self) -> None:
        ends = [node for node in self.graph if isinstance(node.op, ops.Input | ops.Output)]
        if [type(node.op) for node in ends] != [ops.Input, ops.Output] or ends[1] is not self.graph.nodes[-1]:
            raise InputError("a model has one Input, first, and one Output, last")
        first, *_, last = self.graph.signals.values()
        task = self.task
        if (first.shape, last.shape) != ((task.frames, task.layout.joints, 3), (1, 1, len(task.class_names))):
            raise InputError("its graph does not match its layout, frames or classes")
