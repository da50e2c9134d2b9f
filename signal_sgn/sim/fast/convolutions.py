"""Convolutions of one step. A frame's events are listed; each adds its row of weights and is counted."""

from typing import Any

import numpy as np

from signal_sgn.sim.fast.machine import LANES, frame, inlined, read, rounded, routine, value_at, write
from signal_sgn.simd import (
    HAS_AVX512,
    convert,
    count_bits,
    lane_numbers,
    load,
    pointer,
    prefetch,
    splat,
    store,
    store_chosen,
    store_first,
    to_bits,
)

# A panel is the outputs whose sums stay in registers together.
WIDEST_PANEL = 256 if HAS_AVX512 else 128
WIDE_LANES = 8


def panel_size(outputs_left: int) -> int:
    if outputs_left > 128:
        return WIDEST_PANEL
    return 128 if outputs_left > 64 else 64


def paired(panel: np.ndarray) -> np.ndarray:
    """Two 8-bit weights to a lane: the right half's above, and the left half's below, raised by 128.

    Summing whole lanes and their upper bytes gives both halves' sums, with no widening of each weight.
    """
    left, right = np.split(panel.astype(np.int16), 2, axis=-1)
    return (right << 8) + (left + 128)


_panel_size = inlined(panel_size)


@inlined
def _list_events(x: Any, step: int, scratch: int) -> tuple[Any, Any]:
    """The cell of each event, then one past any cell; and where each joint's events start."""
    starts, cells, found = pointer(scratch, np.int64), pointer(scratch + 8 * (x.joints + 1), np.uint16), 0
    numbers, width = convert(lane_numbers(LANES), np.uint16), x.width
    for joint in range(x.joints):
        starts[joint] = found
        for cell in range(joint * width, (joint + 1) * width, LANES):
            is_spiking = x.size == 1
            active = (
                load(pointer(frame(x, step), np.uint8), cell, LANES) != 0
                if is_spiking
                else read(x, step, cell) != 0
            )
            store_chosen(cells, found, numbers + cell, active)
            found += count_bits(to_bits(active))
    starts[x.joints], cells[found] = found, x.joints * width
    return cells, starts


def _panel_kernel(lanes: int) -> Any:
    @inlined
    def add_rows(
        weights: Any, reach: Any, values: Any, cells: Any, first: int, last: int, origin: int
    ) -> Any:
        both = right = splat(np.int16(0), lanes)
        events = all_spikes = np.int64(0)
        # LLVM would unroll a counted loop, and then mispredict the end of each part.
        cell, end = np.int64(cells[first]), np.int64(cells[last])
        while cell < end:
            row, spikes = cell - origin, np.int64(values[cell])
            pairs = load(weights, row * lanes, lanes)
            both += pairs * spikes
            right += (pairs >> 8) * spikes
            events += reach[row] * spikes
            all_spikes += spikes
            first += 1
            cell = np.int64(cells[first])
        return both - (right << 8) - 128 * all_spikes, right, events

    @routine
    def panel(op: Any, x: Any, y: Any, step: int, listed: Any, output: int, number: int) -> int:
        (cells, starts), values = listed, pointer(frame(x, step), np.uint8)
        joints, width, side, safe, down, up = (
            x.joints,
            x.width,
            op.joint_taps // 2,
            op.safe,
            op.right,
            op.left,
        )
        rows, out, total = op.joint_taps * width, pointer(frame(y, step), np.int16), 0
        weights = pointer(op.weights + output * rows, np.int16)
        reach, in_right = pointer(op.reach + 4 * number * rows, np.int32), y.width - output - lanes
        # Events would fetch these rows from the last-level cache one at a time.
        for lane in range(0, rows * lanes * (step == 0), LANES):
            prefetch(weights, lane)
        for joint in range(joints):
            # The events of neighbouring joints follow one another, as do the taps' rows.
            first, last = starts[max(joint - side, 0)], starts[min(joint + side + 1, joints)]
            origin, at = (joint - side) * width, joint * y.width + output
            left, right, events = add_rows(
                weights, reach, values, cells, first, min(first + safe, last), origin
            )
            total += events
            if last - first <= safe:
                left, right = left >> down << up, right >> down << up
            else:
                wide_left, wide_right = convert(left, np.int32), convert(right, np.int32)
                for start in range(first + safe, last, safe):
                    left, right, events = add_rows(
                        weights, reach, values, cells, start, min(start + safe, last), origin
                    )
                    wide_left += convert(left, np.int32)
                    wide_right += convert(right, np.int32)
                    total += events
                left, right = (
                    convert(wide_left >> down << up, np.int16),
                    convert(wide_right >> down << up, np.int16),
                )
            store(out, at, left)
            store_first(out, at + lanes, right, in_right)
        return total

    return panel


_panel_of_64, _panel_of_128, _panel_of_256 = map(_panel_kernel, (32, 64, 128))


@routine
def spike_conv(op: Any, x: Any, y: Any, step: int, scratch: int) -> int:
    """The chip's synapses on spikes, with 16-bit sums. `paired` lays out each panel's weights."""
    listed, output, number, events = _list_events(x, step, scratch), np.int64(0), np.int64(0), 0
    while output < y.width:
        size = _panel_size(y.width - output)
        if size == 256:
            events += _panel_of_256(op, x, y, step, listed, output, number)
        elif size == 128:
            events += _panel_of_128(op, x, y, step, listed, output, number)
        else:
            events += _panel_of_64(op, x, y, step, listed, output, number)
        output, number = output + size, number + 1
    return events


@routine
def wide_conv(op: Any, x: Any, y: Any, step: int, scratch: int) -> int:
    """Any other, in 64 bits. Weights are [time tap, channel, joint tap from the last, a group's outputs].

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
            listed = _list_events(x, moment, scratch + 8 * size)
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
