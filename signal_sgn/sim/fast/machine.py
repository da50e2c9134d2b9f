"""The tables that a program is made of, and the kernels' access to a signal's memory.

A frame is [joints, width]: its channels are padded with zeros to whole vectors.
"""

from enum import IntEnum
from typing import Any

import numpy as np
from numba import njit

from signal_sgn.simd import convert, load, pointer, store

LANES = 32

# Nothing here allocates or divides by zero, so numba's reference counts and checks are left out.
routine = njit(_nrt=False, error_model="numpy", no_cpython_wrapper=True)
inlined = njit(_nrt=False, error_model="numpy", no_cpython_wrapper=True, forceinline=True)


class Code(IntEnum):
    GIVEN = 0
    SPIKE_CONV = 1
    WIDE_CONV = 2
    MIX = 3
    SCALE = 4
    ADD_FRAMES = 5
    ADD_SPIKES = 6
    NEURONS = 7
    ROUTE = 8
    POOL = 9


def _record(fields: str) -> np.dtype:
    return np.dtype([(name, np.int64) for name in fields.split()], align=True)


# `at` is an address. `stride` is the bytes from step to step, and 0 if only the current frame is kept.
# `size` is the bytes of a value: 1 for spikes and their sums, else 2 or 4.
# `word` is its first row in the activity's bits, or -1 if it has none.
SIGNAL = _record("at stride size steps joints channels width word")

INSTRUCTION = _record(
    "code source inputs input_count "  # the first input's node, and the address of all of their numbers
    "weights reach bias "  # addresses
    "half right left limit "  # result = ((sum + half) >> right << left) + bias, saturated at limit if set
    "safe "  # the events, or the size of value, up to which a narrow accumulator cannot overflow
    "time_taps joint_taps stride groups "
    "kept threshold bias_stride "  # neurons
    "gain neighbours"  # routing
)


@inlined
def frame(signal: Any, step: int) -> int:
    return signal.at + step * signal.stride


@inlined
def read(signal: Any, step: int, index: int) -> Any:
    """A vector of any signal, as int32."""
    if signal.size == 1:
        return convert(load(pointer(frame(signal, step), np.uint8), index, LANES), np.int32)
    if signal.size == 2:
        return convert(load(pointer(frame(signal, step), np.int16), index, LANES), np.int32)
    return load(pointer(frame(signal, step), np.int32), index, LANES)


@inlined
def value_at(address: int, size: int, index: int) -> Any:
    if size == 1:
        return np.int32(pointer(address, np.uint8)[index])
    return np.int32(pointer(address, np.int16)[index]) if size == 2 else pointer(address, np.int32)[index]


@inlined
def write(signal: Any, step: int, index: int, values: Any) -> None:
    """To a signal of real values."""
    if signal.size == 2:
        store(pointer(frame(signal, step), np.int16), index, convert(values, np.int16))
    else:
        store(pointer(frame(signal, step), np.int32), index, convert(values, np.int32))


@inlined
def rounded(op: Any, sums: Any) -> Any:
    return (sums + op.half) >> op.right << op.left
