"""The values of a frame that are not zero, as a list."""

from typing import Any

import numpy as np

from signal_sgn.sim.fast.machine import LANES, frame, inlined, read
from signal_sgn.simd import (
    convert,
    count_bits,
    lane_numbers,
    load,
    pointer,
    store_chosen,
    to_bits,
)


@inlined
def list_events(x: Any, step: int, scratch: int) -> tuple[Any, Any]:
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
