"""Each node of a graph as a function that computes its output and counts its work.

The counting rules are here and in the kernels; docs/energy.md states them.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from signal_sgn.deploy import bounds, loihi
from signal_sgn.deploy.lava_runtime.host import normalise
from signal_sgn.graph import ops
from signal_sgn.graph.graph import Graph, Node
from signal_sgn.graph.signal import Signal
from signal_sgn.sim import kernels
from signal_sgn.skeletons.streams import Scaling, Stream


class Tally(NamedTuple):
    ac: int = 0
    mac: int = 0
    sent: int = 0  # the spikes in its output, where that is a spike train or a sum of them
    neuron_updates: int = 0
    saturations: int = 0


Result = tuple[np.ndarray, Tally]
Operation = Callable[..., Result]
# The operations that remember take a `memory`: a dict of their own, empty at the start of a run.
REMEMBERING = ops.Neurons | ops.LoihiNeurons | ops.Delay


def prepare(graph: Graph, node: Node, persons: int = 1) -> Operation:
    op, signal = node.op, graph.signals[node.name]
    match op:
        case ops.Input():
            return _input(op)
        case ops.Output():
            return lambda x: (x / op.scale, Tally(mac=x.size if persons > 1 else 0))
        case ops.Normalise():
            return _normalise(op, signal, graph.lowered)
        case ops.Synapses():
            return _synapses(graph, node, op)
        case ops.Sum():
            return _sum_spikes if signal.trains else _sum_values(op, node.on_chip)
        case ops.Delay():
            return _delay(op, signal)
        case ops.Previous():
            return lambda x: (x, Tally(sent=int(x.sum()) if signal.trains else 0))
        case ops.Pool():
            return _pool(np.int32 if graph.lowered else np.float64)
        case ops.Route():
            return _route(op, signal)
        case ops.Neurons():
            return _neurons(op, signal)
        case ops.LoihiNeurons():
            return _loihi_neurons(op, signal)


def _input(op: ops.Input) -> Operation:
    def run(x: np.ndarray) -> Result:
        if op.trains:
            return np.ascontiguousarray(x, np.uint8), Tally(sent=int(x.sum()))
        values = np.ascontiguousarray(x, np.float64)
        return values if op.scale is None else np.rint(values * op.scale).astype(np.int32), Tally()

    return run


def normalisation_tally(scaling: Scaling, streams: tuple[Stream, ...], joint_steps: int) -> Tally:
    """For each coordinate: two comparisons for the range and two for each clamp, a MAC to scale it, and in
    each stream a MAC for each difference and one for the folded batch norm."""
    by_body = scaling == "body"
    differences = sum({"joint": int(by_body), "bone-motion": 2}.get(stream, 1) for stream in streams)
    clamps = by_body * sum(stream.endswith("motion") for stream in streams)
    return Tally(ac=6 * joint_steps * (1 + clamps), mac=3 * joint_steps * (1 + differences + len(streams)))


def _normalise(op: ops.Normalise, signal: Signal, lowered: bool) -> Operation:
    tally = normalisation_tally(op.scaling, op.streams, signal.steps * signal.joints)

    def run(clip: np.ndarray) -> Result:
        values = normalise(vars(op), clip)
        return np.rint(values).astype(np.int32) if lowered else values, tally

    return run


def rounding_offset(node: Node, op: ops.Synapses) -> int:
    """Added before a right shift: the chip floors, and the host rounds half up."""
    return 0 if node.on_chip or op.shift <= 0 else 1 << (op.shift - 1)


def _synapses(graph: Graph, node: Node, op: ops.Synapses) -> Operation:
    source, signal = graph.signals[node.inputs[0]], graph.signals[node.name]
    spiking = source.trains > 0
    dtype: type = np.float64
    if graph.lowered:
        # Narrow integers fill the vector lanes twice over, where the worst case allows them.
        extent = bounds.of_synapses(op, bounds.Bounds.around(np.full(source.channels, source.trains)))
        dtype = np.int32 if spiking and extent.peak * 2 ** max(op.shift, 0) < 2**30 else np.int64
    accumulate = _accumulator(op, source, np.ascontiguousarray(op.weight, dtype))
    half = rounding_offset(node, op)
    is_message = graph.lowered and any(
        (node.on_chip or reader.on_chip) and not isinstance(reader.op, ops.Population)
        for reader in graph.consumers[node.name]
    )

    def run(x: np.ndarray) -> Result:
        out: np.ndarray = np.zeros((len(x) * signal.steps // source.steps, *signal.shape[1:]), dtype)
        events = accumulate(x, out)
        if op.shift:
            out = (out + half) >> op.shift if op.shift > 0 else out << -op.shift
        if op.bias is not None:
            out += op.bias
        if signal.trains:
            return out.astype(np.uint8), Tally(ac=events, sent=int(out.sum()))
        saturations = 0
        if is_message and (out.max() > loihi.MESSAGE_MAX or out.min() < -loihi.MESSAGE_MAX - 1):
            saturations = int(np.count_nonzero((out > loihi.MESSAGE_MAX) | (out < -loihi.MESSAGE_MAX - 1)))
        events *= not isinstance(op, ops.Wire)
        # On the chip, a bias is part of a neuron's update.
        biases = 0 if op.bias is None or node.on_chip else out.size
        tally = Tally(biases + events * spiking, events * (not spiking), saturations=saturations)
        return out.astype(np.int32, copy=False) if graph.lowered else out, tally

    return run


def _accumulator(
    op: ops.Synapses, source: Signal, weight: np.ndarray
) -> Callable[[np.ndarray, np.ndarray], int]:
    spiking = source.trains > 0
    if isinstance(op, ops.Conv):
        reach = np.count_nonzero(weight, axis=-1)
        return lambda x, out: kernels.convolve(x, weight, reach, op.stride, spiking, out)
    if isinstance(op, ops.Sparse):
        return lambda x, out: kernels.scatter(
            _by_step(x), op.starts, op.targets, weight, spiking, _by_step(out)
        )
    if isinstance(op, ops.Scale):
        return lambda x, out: kernels.scale(_by_step(x), weight.ravel(), spiking, _by_step(out))
    # Mixing steps is mixing the joints of a single frame.
    along_time = isinstance(op, ops.TimeMix)
    matrix, width = (weight[..., None], source.width) if along_time else (weight, source.channels)
    used = matrix.any(axis=-1)
    reach = np.broadcast_to(np.count_nonzero(matrix, axis=1), (len(matrix), width)).copy()
    if along_time:
        return lambda x, out: kernels.mix(
            _by_step(x)[None], matrix, used, reach, spiking, _by_step(out)[None]
        )
    return lambda x, out: kernels.mix(x, matrix, used, reach, spiking, out)


def _sum_spikes(*trains: np.ndarray) -> Result:
    total = reduce(np.add, trains)
    return total, Tally(sent=int(total.sum()))


def _sum_values(op: ops.Sum, on_chip: bool) -> Operation:
    def run(*addends: np.ndarray) -> Result:
        total = reduce(np.add, addends)
        kept = total if op.limit is None else total.clip(-op.limit, op.limit)
        # On the chip, synapses add into one accumulator.
        mac = 0 if on_chip else sum(int(np.count_nonzero(addend)) for addend in addends)
        return kept, Tally(mac=mac, saturations=int(np.count_nonzero(kept != total)))

    return run


def _pool(dtype: type) -> Operation:
    def run(spikes: np.ndarray) -> Result:
        pooled = spikes.sum(axis=(0, 1), keepdims=True, dtype=dtype)
        return pooled, Tally(ac=int(pooled.sum()))

    return run


def _route(op: ops.Route, signal: Signal) -> Operation:
    prior = np.ascontiguousarray(op.prior, np.int64 if op.prior.dtype.kind == "i" else np.float64)

    nothing = np.zeros((signal.steps, signal.joints, 0), np.uint8)

    def run(*inputs: np.ndarray) -> Result:
        query, key, value = (nothing, nothing, *inputs)[-3:]
        out = np.zeros(signal.shape, np.uint8)
        coincidences, scored, comparisons, routed = kernels.route(
            query, key, value, prior, op.gain, op.heads, op.neighbours, op.rolls, out
        )
        return out, Tally(ac=coincidences + comparisons + routed, mac=scored, sent=routed)

    return run


def _delay(op: ops.Delay, signal: Signal) -> Operation:
    lags = op.steps.ravel().clip(max=signal.steps)

    def run(x: np.ndarray, memory: dict[str, Any]) -> Result:
        if not memory:
            memory.update(past=np.zeros((2 * signal.steps, signal.width), x.dtype), now=signal.steps)
        moments = memory["now"] + np.arange(len(x))
        memory["past"][moments], memory["now"] = _by_step(x), moments[-1] + 1
        out = np.take_along_axis(memory["past"], moments[:, None] - lags, axis=0).reshape(x.shape)
        return out, Tally(sent=int(out.sum()) if signal.trains else 0)

    return run


def _neurons(op: ops.Neurons, signal: Signal) -> Operation:
    threshold = np.inf if op.threshold is None else op.threshold
    reset = -threshold if op.subtracts else op.reset
    rows = op.decay, op.gain, op.bias, threshold, op.current_decay, reset, float(op.subtracts)
    parameters = np.array(
        [np.broadcast_to(0.0 if row is None else row, op.decay.shape).ravel() for row in rows]
    )
    decay, gain, bias, threshold = parameters[:4]

    def run(*currents: np.ndarray, memory: dict[str, Any]) -> Result:
        current, state = reduce(np.add, currents), memory.setdefault("state", np.zeros((2, signal.width)))
        out = np.empty(current.shape, np.uint8 if signal.trains else np.float64)
        if op.is_plain:
            fired = kernels.float_neurons(
                _by_step(current), decay, gain, bias, threshold, state[1], _by_step(out)
            )
        else:
            fired = kernels.general_neurons(_by_step(current), parameters, state, _by_step(out))
        return out, Tally(sent=fired, neuron_updates=out.size)

    return run


def _loihi_neurons(op: ops.LoihiNeurons, signal: Signal) -> Operation:
    bias = op.bias.ravel()

    def run(*activations: np.ndarray, memory: dict[str, Any]) -> Result:
        activation = reduce(np.add, activations)
        state, spikes = (
            memory.setdefault("state", np.zeros((2, signal.width), np.int64)),
            np.empty(activation.shape, np.uint8),
        )
        fired, saturations = kernels.loihi_neurons(
            _by_step(activation), op.du, op.dv, op.vth, bias, state, _by_step(spikes)
        )
        return spikes, Tally(sent=fired, neuron_updates=spikes.size, saturations=saturations)

    return run


def _by_step(x: np.ndarray) -> np.ndarray:
    return x.reshape(len(x), -1)
