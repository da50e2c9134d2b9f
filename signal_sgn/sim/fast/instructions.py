"""Each node of a lowered graph as an instruction, with its weights laid out for its kernel.

The kernels use narrow integers and check nothing, so what makes that safe is proved here from the
signals' bounds. A graph for which it cannot be proved is `Untuned`, and runs on the general engine.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from signal_sgn.deploy import bounds, loihi
from signal_sgn.deploy.bounds import Bounds
from signal_sgn.graph import ops
from signal_sgn.graph.graph import Graph, Node
from signal_sgn.graph.signal import Signal
from signal_sgn.sim.fast.machine import LANES, Code
from signal_sgn.sim.fast.spike_conv import paired, panel_size
from signal_sgn.sim.fast.values import TARGETS
from signal_sgn.sim.fast.wide_conv import WIDE_LANES
from signal_sgn.sim.operations import rounding_offset

INT16_MAX, INT32_MAX = 2**15 - 1, 2**31 - 1

Fields = dict[str, Any]  # of an instruction; an array stands for its address


class Untuned(Exception):
    pass


def require(condition: object) -> None:
    if not condition:
        raise Untuned


def padded(array: np.ndarray, dtype: type, axis: int = -1, multiple: int = LANES) -> np.ndarray:
    shape = list(array.shape)
    shape[axis] += -shape[axis] % multiple
    result: np.ndarray = np.zeros(shape, dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


def translate(graph: Graph, node: Node, extents: dict[str, Bounds]) -> tuple[Fields, Bounds]:
    """`extents` has the bounds of the nodes before it, and its own are returned."""
    op, signal = node.op, graph.signals[node.name]
    inputs, source = [extents[name] for name in node.inputs], graph.signals[node.inputs[0]]
    total, counts = sum(inputs[1:], inputs[0]), Bounds.around(np.full(signal.channels, float(signal.trains)))
    match op:
        case ops.Normalise():
            return {"code": Code.GIVEN}, bounds.of_normalise(op).rounded_out()
        case ops.Synapses():
            half = rounding_offset(node, op)
            unshifted = bounds.of_synapses(replace(op, shift=0, bias=None), total).peak + half
            shifts = {"half": half, "right": max(op.shift, 0), "left": max(-op.shift, 0)}
            fields = _synapses(graph, node, op, source, unshifted, half)
            return shifts | fields, bounds.of_synapses(op, total).rounded_out()
        case ops.Sum() if signal.trains:
            require(len(inputs) > 1)
            return {"code": Code.ADD_SPIKES}, counts
        case ops.Sum(limit=limit):
            require(not node.on_chip)
            terms = [[(graph.index[name], step, 1) for name in node.inputs] for step in range(signal.steps)]
            kept = Bounds(total.low.clip(min=-limit), total.high.clip(max=limit)) if limit else total
            return _frames(terms) | {"limit": limit or 0}, kept
        case ops.Pool():
            return {"code": Code.POOL}, total * (source.steps * source.joints)
        case ops.Route():
            require(all(name in graph.populations for name in node.inputs))
            return _route(op, signal), counts
        case ops.LoihiNeurons():
            return _neurons(op, total), counts
    raise Untuned


def _synapses(
    graph: Graph, node: Node, op: ops.Synapses, source: Signal, unshifted: float, half: int
) -> Fields:
    require(np.abs(op.weight).max() <= (loihi.WEIGHT_MAX if node.on_chip else INT16_MAX) and op.shift < 63)
    if isinstance(op, ops.Conv):
        is_spiking = node.on_chip and source.trains and op.bias is None
        require(not is_spiking or (unshifted <= INT32_MAX and abs(op.shift) < 16))
        return _spike_conv(op, source, unshifted) if is_spiking else _wide_conv(op, source)
    require(op.bias is None)
    if isinstance(op, ops.Scale):
        require(unshifted <= INT32_MAX and abs(op.shift) < 32 and not isinstance(op, ops.Wire))
        weights = padded(op.weight, np.int16)
        return {"code": Code.SCALE, "weights": weights, "reach": np.packbits(weights != 0, bitorder="little")}
    require(not source.trains)
    if isinstance(op, ops.TimeMix):
        index = graph.index[node.inputs[0]]
        return _frames([[(index, step, row[step]) for step in np.flatnonzero(row)] for row in op.weight.T])
    require(isinstance(op, ops.JointMix) and op.weight.shape[-1] == 1)
    matrix = padded(padded(op.weight[..., 0], np.int16, multiple=TARGETS), np.int16, axis=0, multiple=2)
    fan_in = max(int(np.abs(matrix).sum(axis=0).max()), 1)
    return {
        "code": Code.MIX,
        "weights": matrix.reshape(len(matrix) // 2, 2, -1, TARGETS).transpose(2, 0, 3, 1),
        "reach": np.count_nonzero(matrix, axis=1).astype(np.int32),
        "safe": min((INT32_MAX - half) // fan_in, INT16_MAX) if abs(op.shift) < 32 else -1,
    }


def _spike_conv(op: ops.Conv, source: Signal, unshifted: float) -> Fields:
    weight, panels = padded(padded(op.weight[0], np.int8, axis=1), np.int8), []
    while weight.size:
        panel, weight = np.split(weight, [size := panel_size(weight.shape[-1])], axis=-1)
        panels.append(padded(panel, np.int8, multiple=size))
    return {
        "code": Code.SPIKE_CONV,
        "weights": np.concatenate([paired(panel).ravel() for panel in panels]),
        "reach": np.array([np.count_nonzero(panel, axis=-1) for panel in panels], np.int32),
        "joint_taps": op.weight.shape[1],
        "safe": INT32_MAX if unshifted <= INT16_MAX else INT16_MAX // (loihi.WEIGHT_MAX * source.trains),
    }


def _wide_conv(op: ops.Conv, source: Signal) -> Fields:
    time_taps, taps, channels, group = op.weight.shape
    weights = padded(op.weight[:, ::-1].swapaxes(1, 2), np.int32, multiple=WIDE_LANES)
    joints = np.arange(source.joints)[:, None]
    targets = joints + taps // 2 - np.arange(taps)
    synapses = ((targets >= 0) & (targets < source.joints)) @ np.count_nonzero(op.weight, axis=-1)
    groups = np.arange(channels) // (channels // op.groups)
    first_sums = (groups * (source.joints + taps - 1) + joints) * weights.shape[-1]
    return {
        "code": Code.WIDE_CONV,
        "weights": padded(weights, np.int32, axis=1),
        "reach": padded(np.stack(np.broadcast_arrays(synapses, first_sums), axis=-1), np.int32, axis=2),
        "bias": padded(np.zeros(op.groups * group) if op.bias is None else op.bias, np.int64),
        "time_taps": time_taps,
        "joint_taps": taps,
        "stride": op.stride,
        "groups": op.groups,
    }


def _frames(terms_by_step: list[list[tuple[int, Any, Any]]]) -> Fields:
    return {
        "code": Code.ADD_FRAMES,
        "weights": np.array([term for terms in terms_by_step for term in terms], np.int64),
        "reach": np.cumsum([0, *map(len, terms_by_step)], dtype=np.int64),
    }


def _route(op: ops.Route, signal: Signal) -> Fields:
    largest = int(np.abs(op.prior).max()) + abs(op.gain) * signal.channels
    require(signal.joints <= LANES and (largest + 1) * LANES < INT32_MAX)
    head, plans = signal.channels // op.heads, []
    for roll in np.mod(op.rolls, head):
        choices = padded(np.where(np.arange(signal.channels) % head >= roll, 1, -1), np.int32)
        plans.append([-roll, head - roll, *choices])
    return {
        "code": Code.ROUTE,
        "weights": padded(op.prior, np.int32),
        "reach": np.array(plans, np.int32),
        "gain": op.gain,
        "neighbours": op.neighbours,
    }


def _neurons(op: ops.LoihiNeurons, activation: Bounds) -> Fields:
    drive = loihi.ACTIVATION_UNIT * activation.peak + np.abs(op.bias).max()
    common = math.gcd(loihi.DECAY_UNIT - op.dv, loihi.DECAY_UNIT)
    kept = (loihi.DECAY_UNIT - op.dv) // common
    require(op.du == loihi.DECAY_UNIT - 1 and activation.peak <= loihi.ACCUMULATOR_MAX)
    require(drive * loihi.DECAY_UNIT <= loihi.STATE_MAX * op.dv and kept * loihi.STATE_MAX <= INT32_MAX)
    bias = padded(op.bias, np.int32)
    is_shared = (bias == bias[0]).all()
    return {
        "code": Code.NEURONS,
        "bias": bias[0] if is_shared else bias,
        "bias_stride": 0 if is_shared else bias.shape[1],
        "kept": kept,
        "right": (loihi.DECAY_UNIT // common).bit_length() - 1,
        "threshold": loihi.ACTIVATION_UNIT * op.vth,
    }
