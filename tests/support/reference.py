"""A slow simulator that walks single synapses in plain Python, from the equations and counting rules."""

from collections import Counter
from fractions import Fraction
from itertools import product
from math import floor, trunc

import numpy as np

from signal_sgn.graph import ops


def synapses(op, shape):
    """Each synapse as (source cell, target cell, weight)."""
    steps, joints, channels = shape
    for cell in np.ndindex(shape):
        t, v, c = cell
        if isinstance(op, ops.Scale):
            yield cell, cell, op.weight[v, c]
        elif isinstance(op, ops.TimeMix):
            yield from ((cell, (s, v, c), w) for s, w in enumerate(op.weight[t]))
        elif isinstance(op, ops.JointMix):
            yield from ((cell, (t, u, c), op.weight[v, u, c % op.weight.shape[2]]) for u in range(joints))
        else:
            time_taps, joint_taps, _, width = op.weight.shape
            for s, u in product(range(steps // op.stride), range(joints)):
                i, j = t - s * op.stride + (time_taps - 1) // 2, v - u + (joint_taps - 1) // 2
                if 0 <= i < time_taps and 0 <= j < joint_taps:
                    first = c // (channels // op.groups) * width
                    yield from ((cell, (s, u, first + o), op.weight[i, j, c, o]) for o in range(width))


def simulate(graph, clip):
    """Returns each node's values and a Counter of its work."""
    values, counts = {}, {}
    for node in graph:
        op, signal, count = node.op, graph.signals[node.name], Counter()
        inputs = [values[name] for name in node.inputs]
        spiking = bool(node.inputs) and graph.signals[node.inputs[0]].trains > 0
        out = np.zeros(signal.shape, object)
        if isinstance(op, ops.Input):
            out = clip.astype(np.float64).astype(object)
        elif isinstance(op, ops.Output):
            out = inputs[0] / op.scale
        elif isinstance(op, ops.Normalise):
            _normalise(op, inputs[0], out, count, graph.lowered)
        elif isinstance(op, ops.Synapses):
            _weigh(op, inputs[0], out, count, spiking, node.on_chip, graph.lowered)
        elif isinstance(op, ops.Sum):
            out = sum(inputs)
            count["mac"] = 0 if spiking else sum(value != 0 for x in inputs for value in x.flat)
            if op.limit is not None:
                count["saturations"] = sum(abs(value) > op.limit for value in out.flat)
                out = out.clip(-op.limit, op.limit)
        elif isinstance(op, ops.Pool):
            for (_, _, c), value in np.ndenumerate(inputs[0]):
                out[0, 0, c] += value
                count["ac"] += value
        elif isinstance(op, ops.Route):
            _route(op, *inputs, out, count)
        else:
            (_loihi if isinstance(op, ops.LoihiNeurons) else _leaky)(op, sum(inputs), out, count)
        count["sent"] = out.sum() if signal.trains else 0
        values[node.name], counts[node.name] = out, count
    return values, counts


def _normalise(op, clip, out, count, lowered):
    joint = np.zeros(clip.shape, object)
    for axis in range(3):
        low, high = clip[..., axis].min(), clip[..., axis].max()
        if high - low >= op.min_span:
            joint[..., axis] = (clip[..., axis] - low) / (high - low)
        count["ac"] += 2 * clip[..., axis].size
        count["mac"] += clip[..., axis].size
    for t, v, c in np.ndindex(out.shape):
        stream, axis = op.streams[c // 3], c % 3
        value = joint[t, v, axis]
        if stream == "bone":
            value -= joint[t, op.origins[v], axis]
        elif stream == "joint-motion":
            value = joint[min(t + 1, len(clip) - 1), v, axis] - value
        value = value * op.gain[v, c] + op.offset[v, c]
        out[t, v, c] = round(value) if lowered else value
        count["mac"] += 1 + (stream != "joint")


def _weigh(op, x, out, count, spiking, on_chip, lowered):
    for source, target, weight in synapses(op, x.shape):
        if weight and spiking:
            for _ in range(x[source]):
                out[target] += weight.item()
                count["ac"] += 1
        elif weight and x[source]:
            out[target] += weight.item() * x[source]
            count["mac"] += 1
    for cell in np.ndindex(out.shape):
        if lowered:
            out[cell] = floor(out[cell] / Fraction(2) ** op.shift + (0 if on_chip else Fraction(1, 2)))
        if getattr(op, "bias", None) is not None:
            out[cell] += op.bias[cell[2]].item()
            count["ac"] += 1


def _route(op, query, key, value, out, count):
    steps, joints, channels = query.shape
    head = channels // op.heads
    for t, target in product(range(steps), range(joints)):
        shared = [sum(query[t, target] * key[t, source]) for source in range(joints)]
        count["ac"] += sum(shared)
        count["mac"] += sum(n > 0 for n in shared)
        others = [source for source in range(joints) if source != target]
        others.sort(key=lambda source: (-(op.prior[target, source] + op.gain * shared[source]), source))
        count["ac"] += sum(len(others) - rank - 1 for rank in range(op.neighbours - 1))
        for rank, source in enumerate([target, *others][: op.neighbours]):
            for c in np.flatnonzero(value[t, source]):
                out[t, target, c // head * head + (c + (-1) ** rank) % head] += 1
                count["ac"] += 1


def _leaky(op, current, out, count):
    for cell in np.ndindex(current.shape[1:]):
        v = 0.0
        for t in range(len(current)):
            v = op.decay[cell] * v + op.gain[cell] * current[t][cell] + op.bias[cell]
            if v > op.threshold[cell]:
                out[t][cell], v = 1, 0.0
            count["neuron_updates"] += 1


def _loihi(op, activation, out, count):
    for cell in np.ndindex(activation.shape[1:]):
        u = v = 0
        for t in range(len(activation)):
            a = activation[t][cell]
            u = exact_u = trunc(Fraction(u * (4096 - (op.du + 1)), 4096)) + 64 * a
            if u > 2**23:
                u -= 2**24
            elif u <= -(2**23):
                u += 2**24
            exact_v = trunc(Fraction(v * (4096 - op.dv), 4096)) + u + int(op.bias_mant[cell]) * 2**op.bias_exp
            v = max(1 - 2**23, min(2**23 - 1, exact_v))
            count["saturations"] += not -(2**15) <= a < 2**15 or u != exact_u or v != exact_v
            if v > 64 * op.vth:
                out[t][cell], v = 1, 0
            count["neuron_updates"] += 1
