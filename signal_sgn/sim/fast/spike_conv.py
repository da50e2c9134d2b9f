"""One step of the chip's convolutions on spikes. Each event adds its row of weights, and is counted."""

from typing import Any

import numpy as np

from signal_sgn.sim.fast.events import list_events
from signal_sgn.sim.fast.machine import LANES, frame, inlined, routine
from signal_sgn.simd import (
    HAS_AVX512,
    convert,
    load,
    pointer,
    prefetch,
    splat,
    store,
    store_first,
)

# A panel is the outputs whose sums stay in registers together.
WIDEST_PANEL = 256 if HAS_AVX512 else 128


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
    listed, output, number, events = list_events(x, step, scratch), np.int64(0), np.int64(0), 0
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
