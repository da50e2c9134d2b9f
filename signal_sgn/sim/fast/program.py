"""A lowered graph as instructions in stages, with a place in memory for each signal."""

import threading
from itertools import pairwise

import numpy as np

from signal_sgn.deploy.bounds import Bounds
from signal_sgn.graph import ops
from signal_sgn.graph.graph import Graph, Node
from signal_sgn.sim.activity import Activity, BitLayout
from signal_sgn.sim.fast import interpreter
from signal_sgn.sim.fast.instructions import INT16_MAX, INT32_MAX, require, translate
from signal_sgn.sim.fast.machine import INSTRUCTION, LANES, SIGNAL, Code
from signal_sgn.sim.fast.wide_conv import WIDE_LANES
from signal_sgn.sim.operations import Tally, prepare

_LINE = 64  # bytes
_NO_PROFILE = np.zeros(0, np.int64)


class Program:
    """Threads may share one. Raises `Untuned` for a graph that needs the general engine."""

    def __init__(self, graph: Graph, layout: BitLayout, persons: int = 1) -> None:
        first, *middle, last = graph.nodes
        require(graph.lowered and middle and isinstance(middle[0].op, ops.Normalise) and not graph.loops)
        require(graph.consumers[first.name] == middle[:1] and isinstance(last.op, ops.Output))
        self.graph, self._layout = graph, layout
        self._normalise, self._output = (prepare(graph, node, persons) for node in (middle[0], last))
        self.instructions = np.zeros(len(graph.nodes), INSTRUCTION)
        self._signals = np.zeros(len(graph.nodes), SIGNAL)
        self._constants: list[np.ndarray] = []  # the instructions hold their addresses
        extents = {first.name: Bounds.around(np.zeros(3))}
        for node in middle:
            self._add(node, extents)
        self._stages = _stages(graph)
        self._states, self._bytes = self._place()
        self._scratch_bytes = max(_scratch_bytes(graph, node) for node in middle)
        self._fixed = np.array([_fixed_tally(graph, node) for node in graph], np.int64)
        self._local = threading.local()

    def run(self, clip: np.ndarray, profile: np.ndarray = _NO_PROFILE) -> Activity:
        """One person's [frames, joints, 3]. `profile` gets each node's processor ticks added to it."""
        memory, signals, states = self._own_memory()
        activity = self._layout.blank(self._fixed.copy())
        given, activity.tallies[1] = self._normalise(np.asarray(clip, np.float64))
        self._view(memory, 1)[:] = 0
        self._view(memory, 1)[..., : given.shape[-1]] = given
        interpreter.run(
            self.instructions,
            self._stages,
            signals,
            states,
            memory.ctypes.data + self._bytes,
            activity.bits,
            activity.sent,
            activity.tallies,
            profile,
        )
        last = self.graph.index[self.graph.nodes[-1].inputs[0]]
        logits, activity.tallies[-1] = self._output(
            self._view(memory, last)[..., : signals[last]["channels"]]
        )
        return activity._replace(logits=logits.ravel())

    def _add(self, node: Node, extents: dict[str, Bounds]) -> None:
        graph, index, signal = self.graph, self.graph.index[node.name], self.graph.signals[node.name]
        fields, extents[node.name] = translate(graph, node, extents)
        require((fields["code"] == Code.GIVEN) == (index == 1))
        inputs = np.array([graph.index[name] for name in node.inputs], np.int64)
        for name, value in (
            fields | {"source": inputs[0], "inputs": inputs, "input_count": len(inputs)}
        ).items():
            self.instructions[name][index] = self._kept(value) if isinstance(value, np.ndarray) else value
        # A message that could pass 16 bits has saturations to count.
        touches_chip = node.on_chip or any(reader.on_chip for reader in graph.consumers[node.name])
        require((peak := extents[node.name].peak) <= (INT16_MAX if touches_chip else INT32_MAX))
        size = 1 if signal.trains else 2 if peak <= INT16_MAX else 4
        width, word = -(-signal.channels // LANES) * LANES, self._layout.words.get(node.name, -1)
        require(signal.joints * width < 2**16)  # events are listed in 16 bits
        self._signals[index] = 0, signal.joints * width * size, size, *signal.shape, width, word

    def _kept(self, array: np.ndarray) -> int:
        self._constants.append(copy := _aligned(array.nbytes))
        copy[:] = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        return copy.ctypes.data

    def _place(self) -> tuple[np.ndarray, int]:
        """Memory is used again as soon as the stage that last reads it is over."""
        graph, signals = self.graph, self._signals
        states = np.zeros(len(signals), np.int64)
        # Rolling the values of a head reads a little to either side of them.
        margin = end = 2 * int(signals["width"].max())
        taken: list[tuple[int, int, int]] = []  # start, stop, and the last node that needs it

        def take(size: int, until: int) -> int:
            nonlocal end
            start, size = margin, -(-size // _LINE) * _LINE
            for low, high, _ in sorted(taken):
                start = start if start + size <= low else max(start, high)
            taken.append((start, start + size, until))
            end = max(end, start + size)
            return start

        for first, stop in pairwise(self._stages.tolist()):
            taken = [block for block in taken if block[2] >= first]
            for index, node in enumerate(graph.nodes[first:stop], start=first):
                signal = signals[index]
                until = max(
                    (graph.index[reader.name] for reader in graph.consumers[node.name]), default=index
                )
                is_whole = until >= stop or index == 1
                signal["at"] = take(int(signal["stride"] * (signal["steps"] if is_whole else 1)), until)
                signal["stride"] *= is_whole
                if isinstance(node.op, ops.LoihiNeurons):
                    states[index] = take(int(4 * signal["joints"] * signal["width"]), index)
        return states, end + margin

    def _own_memory(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if not hasattr(self._local, "memory"):
            memory, signals = _aligned(self._bytes + self._scratch_bytes), self._signals.copy()
            signals["at"] += memory.ctypes.data
            self._local.memory = memory, signals, self._states + memory.ctypes.data
        return self._local.memory

    def _view(self, memory: np.ndarray, index: int) -> np.ndarray:
        at, _, size, steps, joints, _, width, _ = self._signals[index].tolist()
        return np.ndarray((steps, joints, width), "u1" if size == 1 else f"i{size}", memory, at)


def _aligned(size: int) -> np.ndarray:
    raw = np.zeros(size + _LINE, np.uint8)
    return raw[-raw.ctypes.data % _LINE :][:size]


def _stages(graph: Graph) -> np.ndarray:
    """A stage ends where no real value is left to read, and before a node that looks across steps."""
    starts, read_until = [1], 0
    for index, (before, node) in enumerate(pairwise(graph.nodes[1:-1]), start=2):
        signal = graph.signals[before.name]
        if not signal.trains:
            read_until = max(
                [read_until, *(graph.index[reader.name] for reader in graph.consumers[before.name])]
            )
        if read_until < index or ops.spans_steps(node.op) or graph.signals[node.name].steps != signal.steps:
            starts.append(index)
    return np.array([*starts, len(graph.nodes) - 1], np.int64)


def _scratch_bytes(graph: Graph, node: Node) -> int:
    """Enough for a list of events, a line of sums or the routing's tables, and for a convolution's sums."""
    source, signal = graph.signals[node.inputs[0]], graph.signals[node.name]
    size = 8 * (source.joints + 2) * (max(source.channels, signal.channels) + 4 * LANES)
    if isinstance(op := node.op, ops.Conv):
        size += 8 * op.groups * (signal.joints + op.weight.shape[1]) * (op.weight.shape[3] + WIDE_LANES)
    return size


def _fixed_tally(graph: Graph, node: Node) -> Tally:
    """The work that does not depend on the clip."""
    op, signal = node.op, graph.signals[node.name]
    if isinstance(op, ops.Route):
        comparisons = sum(signal.joints - rank - 1 for rank in range(1, op.neighbours))
        return Tally(ac=signal.steps * signal.joints * comparisons)
    if isinstance(op, ops.Synapses) and op.bias is not None and not node.on_chip:
        return Tally(ac=signal.cells)
    return Tally(neuron_updates=signal.cells * isinstance(op, ops.LoihiNeurons))
