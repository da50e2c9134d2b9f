"""The operations of one step that make spikes: neurons and routing."""

from typing import Any

import numpy as np

from signal_sgn.deploy.loihi import ACTIVATION_UNIT
from signal_sgn.sim.fast.machine import LANES, frame, inlined, routine
from signal_sgn.simd import (
    convert,
    count_bits,
    lane_numbers,
    load,
    pointer,
    splat,
    store,
    to_bits,
    total,
    where,
)

_FIRST = 2**31 - 1


@routine
def neurons(op: Any, signals: Any, y: Any, step: int, state: int, bits: Any) -> None:
    """Lava's neuron where u is forgotten and nothing can saturate. Its decay is kept / 2^right."""
    inputs, out = pointer(op.inputs, np.int64), pointer(frame(y, step), np.uint8)
    membranes, bias = pointer(state, np.int32), pointer(op.bias, np.int32)
    first = pointer(frame(signals[op.source], step), np.int16)
    kept, right, threshold, count = op.kept, op.right, op.threshold, op.input_count
    word, stride, width, bias_stride = y.word, bits.shape[1], y.width, op.bias_stride
    for joint in range(y.joints):
        for c in range(0, width, LANES):
            cell = joint * width + c
            activation = load(first, cell, LANES)
            for number in range(1, count):
                activation += load(pointer(frame(signals[inputs[number]], step), np.int16), cell, LANES)
            v = convert(activation, np.int32) * ACTIVATION_UNIT + load(bias, joint * bias_stride + c, LANES)
            if step:
                decaying = load(membranes, cell, LANES) * kept
                v += (decaying + ((decaying >> 31) & ((1 << right) - 1))) >> right  # toward zero
            fired = v > threshold
            store(membranes, cell, where(fired, 0, v))
            store(out, cell, convert(fired, np.uint8))
            pointer(bits.ctypes.data, np.uint32)[word * stride + step] = to_bits(fired)
            word += 1


@inlined
def _roll(op: Any, value: Any, step: int, rolled: Any) -> None:
    """Fills [parity, joint, width]. `reach` has, for each parity, two distances and which each lane takes."""
    cells, plan = value.joints * value.width, pointer(op.reach, np.int32)
    spikes = pointer(frame(value, step), np.uint8)
    for parity in range(2):
        at = parity * (value.width + 2)
        for c in range(0, value.width, LANES):
            choice = load(plan, at + 2 + c, LANES)
            for cell in range(c, cells, value.width):
                near, far = load(spikes, cell + plan[at], LANES), load(spikes, cell + plan[at + 1], LANES)
                store(rolled, parity * cells + cell, where(choice > 0, near, where(choice < 0, far, 0)))


@routine
def route(op: Any, signals: Any, y: Any, step: int, scratch: int, bits: Any, sent: Any) -> tuple[int, int]:
    """A lane is a source joint. Returns the ACs and the MACs, and adds to each joint's spikes in `sent`."""
    inputs, joints, words = pointer(op.inputs, np.int64), y.joints, y.width // LANES
    value, compares = signals[inputs[op.input_count - 1]], op.input_count > 1
    scores, ranks = pointer(scratch, np.int32), pointer(scratch + 4 * LANES, np.int32)
    order, sizes = pointer(scratch + 8 * LANES, np.int32), pointer(scratch + 12 * LANES, np.int32)
    keys, rolled = (
        pointer(scratch + 16 * LANES, np.int32),
        pointer(scratch + 4 * LANES * (4 + words), np.uint8),
    )
    _roll(op, value, step, rolled)
    for word in range(words):
        store(keys, word * LANES, splat(np.int32(0), LANES))
    for joint in range(joints):
        sizes[joint] = 0
        for word in range(words):
            sizes[joint] += count_bits(bits[value.word + joint * words + word, step])
            if compares:
                keys[word * LANES + joint] = bits[signals[inputs[1]].word + joint * words + word, step]
    sources, out = lane_numbers(LANES), pointer(frame(y, step), np.uint8)
    coincidences, scored, routed = splat(np.int32(0), LANES), 0, 0
    for target in range(joints):
        shared = splat(np.int32(0), LANES)
        for word in range(words * compares):
            query = bits[signals[op.source].word + target * words + word, step]
            shared += count_bits(load(keys, word * LANES, LANES) & query)
        coincidences += shared
        scored += count_bits(to_bits(shared != 0))
        # The lane's number breaks ties, so a joint's rank is the count of greater scores.
        score = (
            load(pointer(op.weights, np.int32), target * LANES, LANES) + shared * op.gain
        ) * LANES - sources
        score = where(sources != target, score, _FIRST)
        store(scores, 0, score)
        rank = splat(np.int32(0), LANES)
        for source in range(joints):
            rank = where(score < scores[source], rank + 1, rank)
        store(ranks, 0, rank)
        for source in range(joints):
            order[ranks[source]] = source
        for c in range(0, y.width, LANES):
            sums = splat(np.uint8(0), LANES)
            for place in range(op.neighbours):
                sums += load(rolled, ((place & 1) * joints + order[place]) * y.width + c, LANES)
            store(out, target * y.width + c, sums)
        for place in range(op.neighbours):
            sent[target] += sizes[order[place]]
            routed += sizes[order[place]]
    return total(coincidences) + routed, scored
