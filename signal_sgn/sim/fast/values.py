"""The operations of one step that keep channels apart. Each returns the events that it counted."""

from typing import Any

import numpy as np

from signal_sgn.sim.fast.machine import LANES, frame, inlined, read, rounded, routine, write
from signal_sgn.simd import (
    absolute,
    convert,
    count_bits,
    load,
    multiply_pairs,
    pointer,
    splat,
    store,
    to_bits,
    total,
    where,
)

TARGETS = 4  # the joints that mixing computes together


@inlined
def _mix_in_32_bits(op: Any, y: Any, step: int, pairs: Any, c: int) -> None:
    weights, joints, half = pointer(op.weights, np.int32), y.joints, (y.joints + 1) // 2
    for target in range(0, joints, TARGETS):
        s0 = s1 = s2 = s3 = splat(np.int32(0), LANES)
        for pair in range(half):
            values, at = load(pairs, pair * LANES, LANES), target * half + pair * TARGETS
            s0 += multiply_pairs(values, weights[at])
            s1 += multiply_pairs(values, weights[at + 1])
            s2 += multiply_pairs(values, weights[at + 2])
            s3 += multiply_pairs(values, weights[at + 3])
        # A joint past the last lands on the last, before that joint's own sums do.
        write(y, step, min(target + 3, joints - 1) * y.width + c, rounded(op, s3))
        write(y, step, min(target + 2, joints - 1) * y.width + c, rounded(op, s2))
        write(y, step, min(target + 1, joints - 1) * y.width + c, rounded(op, s1))
        write(y, step, target * y.width + c, rounded(op, s0))


@inlined
def _mix_in_64_bits(op: Any, x: Any, y: Any, step: int, c: int) -> None:
    weights, half = pointer(op.weights, np.int16), (y.joints + 1) // 2
    for target in range(y.joints):
        sums, first = splat(np.int64(0), LANES), target // TARGETS * TARGETS * half + target % TARGETS
        for source in range(x.joints):
            weight = weights[2 * (first + source // 2 * TARGETS) + source % 2]
            if weight != 0:
                sums += convert(read(x, step, source * x.width + c), np.int64) * weight
        write(y, step, target * y.width + c, rounded(op, sums))


@routine
def mix(op: Any, x: Any, y: Any, step: int, scratch: int) -> int:
    """Joint mixing of real values. Weights are [targets / TARGETS, sources / 2, TARGETS, 2]."""
    pairs, reach, events = pointer(scratch, np.int32), pointer(op.reach, np.int32), 0
    for c in range(0, x.width, LANES):
        sizes = splat(np.int32(0), LANES)
        for source in range(0, x.joints, 2):
            # An odd joint out is paired with itself, at weight zero.
            low, high = (
                read(x, step, source * x.width + c),
                read(x, step, min(source + 1, x.joints - 1) * x.width + c),
            )
            store(pairs, source // 2 * LANES, low & 0xFFFF | high << 16)
            sizes = sizes | absolute(low) | absolute(high)
            events += reach[source] * count_bits(to_bits(low != 0))
            events += reach[source + 1] * count_bits(to_bits(high != 0))
        if to_bits(sizes > op.safe):
            _mix_in_64_bits(op, x, y, step, c)
        else:
            _mix_in_32_bits(op, y, step, pairs, c)
    return events


@routine
def scale(op: Any, x: Any, y: Any, step: int) -> int:
    """`reach` has a bit for each weight that is not zero."""
    weights, reach = pointer(op.weights, np.int16), pointer(op.reach, np.uint32)
    spikes, events = splat(np.int32(0), LANES), 0
    for cell in range(0, x.joints * x.width, LANES):
        values, row = read(x, step, cell), convert(load(weights, cell, LANES), np.int32)
        write(y, step, cell, rounded(op, values * row))
        if x.size == 1:
            spikes += where(row != 0, values, 0)
        else:
            events += count_bits(to_bits(values != 0) & np.int64(reach[cell // LANES]))
    return events + total(spikes)


@routine
def add_frames(op: Any, signals: Any, y: Any, step: int) -> tuple[int, int]:
    """A sum or a mix of steps, whose terms are (node, step, weight). Returns the saturations too."""
    terms, starts = pointer(op.weights, np.int64), pointer(op.reach, np.int64)
    events = saturations = 0
    for cell in range(0, y.joints * y.width, LANES):
        sums = splat(np.int64(0), LANES)
        for term in range(3 * starts[step], 3 * starts[step + 1], 3):
            values = read(signals[terms[term]], terms[term + 1], cell)
            sums += convert(values, np.int64) * terms[term + 2]
            events += count_bits(to_bits(values != 0))
        sums = rounded(op, sums)
        if op.limit:
            saturations += count_bits(to_bits(absolute(sums) > op.limit))
            sums = where(sums > op.limit, op.limit, where(sums < -op.limit, -op.limit, sums))
        write(y, step, cell, sums)
    return events, saturations


@routine
def add_spikes(op: Any, signals: Any, y: Any, step: int) -> None:
    inputs, out, cells = pointer(op.inputs, np.int64), pointer(frame(y, step), np.uint8), y.joints * y.width
    so_far = pointer(frame(signals[op.source], step), np.uint8)
    for number in range(1, op.input_count):
        addend = pointer(frame(signals[inputs[number]], step), np.uint8)
        for cell in range(0, cells, LANES):
            store(out, cell, load(so_far, cell, LANES) + load(addend, cell, LANES))
        so_far = out


@routine
def pool(x: Any, y: Any) -> int:
    events = 0
    for c in range(0, x.width, LANES):
        sums = splat(np.int32(0), LANES)
        for step in range(x.steps):
            for joint in range(x.joints):
                sums += read(x, step, joint * x.width + c)
        write(y, 0, c, sums)
        events += total(convert(sums, np.int64))
    return events
