"""Builds the graph. A tensor of any shape becomes a signal of one joint, with its values in C order."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod

import nir
import numpy as np

from signal_sgn.errors import InputError, blaming
from signal_sgn.graph import ops
from signal_sgn.graph.builder import Builder
from signal_sgn.graph.foreign import linear
from signal_sgn.graph.foreign.linear import Shape, expect, for_each_cell
from signal_sgn.graph.foreign.neurons import discretise
from signal_sgn.graph.foreign.structure import NEURONS, Structure, structure_of
from signal_sgn.graph.graph import MAX_CELLS, MAX_TRAINS, Graph, Node, Placement
from signal_sgn.graph.signal import Signal


@dataclass(frozen=True)
class Tensor:
    """Where a NIR node's output is. Nodes that only pass a signal on have no node of their own."""

    node: str
    shape: Shape


@dataclass(frozen=True)
class Foreign:
    graph: Graph
    tensors: dict[str, Tensor]  # by NIR name
    inputs: dict[str, np.ndarray]  # as the engine takes them
    outputs: list[str]
    parameters: int


def input_shapes(stored: nir.NIRGraph) -> dict[str, Shape]:
    return {
        name: tuple(np.ravel(node.input_type["input"]).astype(int).tolist())
        for name, node in stored.inputs.items()
    }


def convert(
    stored: nir.NIRGraph, inputs: Mapping[str, np.ndarray], dt: float, subtracts: bool = False
) -> Foreign:
    """Each input is [steps, *its shape]: spikes if its type is boolean or integer, and else real values."""
    structure = structure_of(stored)
    conversion = _Conversion(structure, input_shapes(stored), inputs, dt, subtracts)
    for name, node in structure.nodes.items():
        with blaming(f"node {name}"):
            try:
                conversion.add(name, node)
            except (AttributeError, IndexError, TypeError, ValueError) as error:
                raise InputError(f"its parameters are not valid ({error!s:.120})") from error
    weights = (
        getattr(node, field, None)
        for node in structure.nodes.values()
        for field in ("weight", "bias", "scale")
    )
    parameters = sum(np.size(values) for values in weights if values is not None)
    return Foreign(conversion.finish(), conversion.tensors, conversion.inputs, structure.outputs, parameters)


class _Conversion:
    def __init__(
        self,
        structure: Structure,
        shapes: dict[str, Shape],
        given: Mapping[str, np.ndarray],
        dt: float,
        subtracts: bool,
    ) -> None:
        self.structure, self.shapes, self.given, self.dt, self.subtracts = (
            structure,
            shapes,
            given,
            dt,
            subtracts,
        )
        self.steps = len(next(iter(given.values())))
        self.build = Builder()
        self.tensors: dict[str, Tensor] = {}
        self.inputs: dict[str, np.ndarray] = {}
        self.loops: dict[str, str] = {}  # each Previous, and the NIR node that it reads

    def add(self, name: str, node: nir.NIRNode) -> None:
        if name in self.structure.inputs:
            self.tensors[name] = self._input(name, self.given[name], self.shapes[name])
            return
        sources = self._sources(name, node)
        shape = sources[0].shape
        if isinstance(node, NEURONS):
            op = discretise(node, shape, self.dt, self.subtracts)
            self.tensors[name] = Tensor(self.build.chip(name, op, *self._currents(name, sources)), shape)
            return
        if isinstance(node, nir.Scale) and len(sources) > 1 and np.all(node.scale == 1):
            # NIR has no node for a sum, so exports use this one.
            self.tensors[name] = Tensor(self._joined(name, sources, name), shape)
            return
        x = self._joined(name, sources, f"{name} (sum)")
        if name in self.structure.outputs:
            declared = tuple(np.ravel(node.output_type["output"]).astype(int).tolist())
            expect((prod(shape),) if len(linear.squeezed(declared)) < 2 else shape, declared)
            self.tensors[name] = Tensor(self.build.host(name, ops.Output(), x), declared)
        elif isinstance(node, nir.Input | nir.Output):
            self.tensors[name] = Tensor(x, shape)
        elif isinstance(node, nir.Flatten):
            self.tensors[name] = Tensor(x, _flattened(node, shape))
        else:
            made, shape = self._operation(name, node, shape, self.build.signals[x])
            self.tensors[name] = Tensor(self.build.chip(name, made, x), shape)

    def finish(self) -> Graph:
        return Graph(
            tuple(
                replace(node, inputs=(self.tensors[self.loops[node.name]].node,))
                if node.name in self.loops
                else node
                for node in self.build.nodes
            )
        )

    def _operation(self, name: str, node: nir.NIRNode, shape: Shape, x: Signal) -> tuple[ops.Op, Shape]:
        match node:
            case nir.Affine() | nir.Linear():
                is_flat = prod(shape) == node.weight.shape[-1] and isinstance(
                    self._first_source(name), nir.Flatten
                )
                return linear.dense(node, (prod(shape),) if is_flat else shape)
            case nir.Conv1d() | nir.Conv2d():
                return linear.convolution(node, shape)
            case nir.SumPool2d() | nir.AvgPool2d():
                op, shape = linear.pooling(node, shape)
                pool = ops.SpikePool(op.weight, op.starts, op.targets, op.width)
                keeps_spikes = isinstance(node, nir.SumPool2d) and 0 < pool.output(x).trains <= MAX_TRAINS
                return pool if keeps_spikes else op, shape
            case nir.Scale():
                return ops.Scale(for_each_cell(node.scale, shape)), shape
            case nir.Delay():
                steps = for_each_cell(node.delay, shape) / self.dt
                if not np.allclose(steps, np.rint(steps), rtol=1e-5, atol=1e-5):
                    raise InputError(f"its delay is not a whole number of steps of --dt {self.dt:g}")
                # Where it closes a loop, the loop's own step is the first of its steps.
                closes = any(target == name for _, target in self.structure.feedback)
                whole = np.rint(steps).clip(max=self.steps + 1).astype(np.int64)
                return ops.Delay(whole - closes * (whole > 0)), shape
        raise InputError(f"{type(node).__name__} nodes are not supported")

    def _input(self, name: str, values: np.ndarray, shape: Shape) -> Tensor:
        flat = self.inputs[name] = values.reshape(self.steps, 1, prod(shape))
        if values.dtype.kind == "f":
            op = ops.Input(*flat.shape, peak=float(np.abs(flat).max()))
        else:
            op = ops.Input(*flat.shape, trains=max(int(flat.max()), 1))
        return Tensor(self.build.host(name, op), shape)

    def _sources(self, name: str, node: nir.NIRNode) -> list[Tensor]:
        structure = self.structure
        sources = [self.tensors[s] for s in structure.sources[name] if (s, name) not in structure.feedback]
        sources += [self._previous(s) for s in structure.sources[name] if (s, name) in structure.feedback]
        if not sources:
            shape = _declared(node.input_type, self.steps)
            sources = [self._input(f"{name} (no input)", np.zeros((self.steps, *shape), bool), shape)]
        for source in sources[1:]:
            expect(source.shape, sources[0].shape)
        return sources

    def _previous(self, source: str) -> Tensor:
        name = f"{source} (step before)"
        shape, trains = self._foreseen(source)
        if name not in self.loops:
            self.loops[name] = source
            signal = Signal(self.steps, 1, prod(shape), trains)
            self.build.add(Node(name, ops.Previous(signal), (), Placement.CHIP))
        return Tensor(name, shape)

    def _foreseen(self, name: str) -> tuple[Shape, int]:
        """The shape and spike trains of a node's output, before it has been built."""
        for _ in self.structure.nodes:
            node = self.structure.nodes[name]
            if name in self.tensors:
                return self.tensors[name].shape, self.build.signals[self.tensors[name].node].trains
            passes_on = isinstance(node, nir.Input | nir.Output | nir.Delay)
            if not passes_on or len(self.structure.sources[name]) != 1:
                break
            (name,) = self.structure.sources[name]
        spikes = isinstance(node, nir.LIF | nir.CubaLIF | nir.IF | nir.Threshold)
        return _declared(node.output_type, self.steps), int(spikes)

    def _first_source(self, name: str) -> nir.NIRNode | None:
        return next((self.structure.nodes[source] for source in self.structure.sources[name]), None)

    def _joined(self, name: str, sources: list[Tensor], called: str) -> str:
        """NIR adds all that arrives at a node."""
        if len(sources) == 1:
            return sources[0].node
        are_spikes = all(self.build.signals[source.node].trains for source in sources)
        addends = [source.node for source in sources] if are_spikes else self._currents(name, sources)
        return self.build.chip(called, ops.Sum(), *addends)

    def _currents(self, name: str, sources: list[Tensor]) -> list[str]:
        """Each source as synapses of its own: itself if it can be, and else a bare wire from it."""
        currents = []
        for number, source in enumerate(sources):
            readers = sum(source.node in others for others in self.structure.sources.values())
            is_synapses = isinstance(self.build.op(source.node), ops.Synapses)
            is_direct = (
                source.node in self.structure.sources[name] and not self.build.signals[source.node].trains
            )
            if is_synapses and is_direct and readers == 1:
                currents.append(source.node)
            else:
                wire = ops.Wire(np.ones((1, prod(source.shape))))
                currents.append(self.build.chip(f"{name} (wire {number + 1})", wire, source.node))
        return currents


def _declared(ports: dict[str, np.ndarray | None], steps: int) -> Shape:
    (sizes,) = ports.values()
    if sizes is None:
        raise InputError("its shape is not stated, and nothing in front of it gives one")
    shape = tuple(np.ravel(sizes).astype(int).tolist())
    if not 0 < steps * prod(shape) <= MAX_CELLS:
        raise InputError(f"its shape {list(shape)} is empty, or past the limit of {MAX_CELLS:,} values")
    return shape


def _flattened(node: nir.Flatten, shape: Shape) -> Shape:
    first, last = (
        min(int(node.start_dim), len(shape) - 1) % len(shape),
        min(int(node.end_dim), len(shape) - 1) % len(shape),
    )
    return (*shape[:first], prod(shape[first : last + 1]), *shape[last + 1 :])
