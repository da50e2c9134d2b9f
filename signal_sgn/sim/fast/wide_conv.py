"""One step of any other convolution: on real values, or on the host. It goes by events too, in 64 bits."""

from typing import Any

import numpy as np

from signal_sgn.sim.fast.events import list_events
from signal_sgn.sim.fast.machine import LANES, frame, inlined, rounded, routine, value_at, write
from signal_sgn.simd import (
    convert,
    load,
    pointer,
    splat,
    store,
)

WIDE_LANES = 8


@routine
def wide_conv(op: Any, x: Any, y: Any, step: int, scratch: int) -> int:
    """Weights are [time tap, channel, joint tap from the last, a group's outputs].

    `reach` is [time tap, joint, channel] of (synapses, the first sum that the channel's group adds to).
    """
    group, taps = y.channels // op.groups, op.joint_taps
    padded = -(-group // WIDE_LANES) * WIDE_LANES
    sums, size, span, events = (
        pointer(scratch, np.int64),
        op.groups * (y.joints + taps - 1) * padded,
        taps * padded,
        0,
    )
    for index in range(0, size, WIDE_LANES):
        store(sums, index, splat(np.int64(0), WIDE_LANES))
    for tap in range(op.time_taps):
        moment = op.stride * step + tap - (op.time_taps - 1) // 2
        if 0 <= moment < x.steps:
            listed = list_events(x, moment, scratch + 8 * size)
            weights = pointer(op.weights + 4 * tap * x.width * span, np.int32)
            reach = pointer(op.reach + 8 * tap * x.joints * x.width, np.int32)
            # Each pass over the events takes up to four vectors of their rows.
            for lane in range(0, span, 4 * WIDE_LANES):
                counted = _add_wide_rows(x, moment, listed, weights, reach, span, lane, op.groups > 1, sums)
                events += counted * (lane == 0)
    _finish(op, y, step, sums, padded, pointer(scratch + 8 * size, np.int64))
    return events


@inlined
def _add_wide_rows(
    x: Any,
    step: int,
    listed: Any,
    weights: Any,
    reach: Any,
    span: int,
    lane: int,
    is_grouped: bool,
    sums: Any,
) -> int:
    (cells, starts), address, size, events = listed, frame(x, step), x.size, 0
    left = span - lane
    for joint in range(x.joints):
        event, origin = starts[joint], joint * x.width
        cell, end = np.int64(cells[event]), origin + x.width
        while cell < end:
            # Without groups all of a joint's events add to the same sums, which stay in registers.
            at, stop = reach[2 * cell + 1] + lane, cell + 1 if is_grouped else end
            s0, s1 = load(sums, at, WIDE_LANES), load(sums, at + WIDE_LANES, WIDE_LANES)
            s2, s3 = load(sums, at + 2 * WIDE_LANES, WIDE_LANES), load(sums, at + 3 * WIDE_LANES, WIDE_LANES)
            while cell < stop:
                value, row = value_at(address, size, cell), (cell - origin) * span + lane
                s0 += convert(load(weights, row, WIDE_LANES), np.int64) * value
                if left > WIDE_LANES:
                    s1 += convert(load(weights, row + WIDE_LANES, WIDE_LANES), np.int64) * value
                if left > 2 * WIDE_LANES:
                    s2 += convert(load(weights, row + 2 * WIDE_LANES, WIDE_LANES), np.int64) * value
                if left > 3 * WIDE_LANES:
                    s3 += convert(load(weights, row + 3 * WIDE_LANES, WIDE_LANES), np.int64) * value
                events += reach[2 * cell] * (value if size == 1 else 1)
                event += 1
                cell = np.int64(cells[event])
            store(sums, at, s0)
            if left > WIDE_LANES:
                store(sums, at + WIDE_LANES, s1)
            if left > 2 * WIDE_LANES:
                store(sums, at + 2 * WIDE_LANES, s2)
            if left > 3 * WIDE_LANES:
                store(sums, at + 3 * WIDE_LANES, s3)
    return events


@inlined
def _finish(op: Any, y: Any, step: int, sums: Any, padded: int, line: Any) -> None:
    """From sums of [group, joint with its margins, padded outputs] to the output's frame."""
    group, taps, bias = y.channels // op.groups, op.joint_taps, pointer(op.bias, np.int64)
    for joint in range(y.joints):
        store(line, y.width - LANES, splat(np.int64(0), LANES))
        for number in range(op.groups):
            at = (number * (y.joints + taps - 1) + joint + taps // 2) * padded
            for lane in range(0, padded, WIDE_LANES):
                store(line, number * group + lane, load(sums, at + lane, WIDE_LANES))
        for c in range(0, y.width, LANES):
            write(y, step, joint * y.width + c, rounded(op, load(line, c, LANES)) + load(bias, c, LANES))
