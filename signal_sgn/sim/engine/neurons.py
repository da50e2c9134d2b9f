"""The kernel of every neuron, in float and in integers."""

from math import gcd
from typing import Any

import numpy as np

from signal_sgn.graph import ops
from signal_sgn.graph.graph import Node
from signal_sgn.sim.engine.machine import NOW, WORD, Slot, kernel, lanes
from signal_sgn.sim.engine.plan import Plan, View, narrowest
from signal_sgn.simd import (
    absolute,
    convert,
    count_bits,
    lanes_before,
    lanes_of,
    load_as,
    store,
    store_as,
    to_bits,
    total,
    where,
)


def plan_neurons(plan: Plan, node: Node, saturations: int, records_membranes: bool) -> View:
    op, y = node.op, plan.new(node.name)
    assert isinstance(op, ops.Neurons)
    decays, dtype, shift, split, limits = [op.decay, op.current_decay], np.dtype(np.float64), None, None, None
    if fixed := op.fixed:
        x = sum((plan.graph.bounds[name] for name in node.inputs[1:]), plan.graph.bounds[node.inputs[0]])
        whole = [d if d is None else np.rint(d * 2**fixed.decay_bits).astype(int) for d in decays]
        present = np.concatenate([decay.ravel() for decay in whole if decay is not None])
        common = gcd(2**fixed.decay_bits, *np.unique(present).tolist())
        decays = [d if d is None else d // common for d in whole]
        shift = fixed.decay_bits + 1 - common.bit_length()
        state = 2 * op.edge if op.edge else op.worst_state(x)
        largest = max(np.abs(array).max() for array in op.constants[3:] if array is not None)
        dtype = narrowest(2 * state + x.peak * np.abs(op.gain).max() + 3 * largest, (np.int32, np.int64))
        split = 1 if state * (present.max() // common) >= 2 ** (8 * dtype.itemsize - 1) else None
        limits = op.edge and (2 ** (fixed.input_bits - 1), op.edge)
    arrays = *decays, *op.constants[2:]
    tables = [None if a is None else y.table(np.broadcast_to(a, y.signal.shape), dtype) for a in arrays]
    period = y.period(*(table for table in tables if table is not None))
    constants = (t if t is None else t[0].item() if (t == t[0]).all() else t[:period] for t in tables)
    v, i = (None if decay is None else plan.scratch(dtype, y.cells, is_state=True) for decay in decays)
    h = plan.new(node.name, dtype) if records_membranes else None
    decay, current_decay, gain, bias, threshold, reset, initial = constants
    late = {"subtract late": 1, "subtract both": 1, "blank": 0}.get(op.rule)
    drop = {"subtract": 1, "subtract both": 1}.get(op.rule)
    rest = None if op.rule != "value" else 0 if reset is None else reset
    firing = threshold, rest, late, drop, op.max_spikes if op.max_spikes > 1 else None, op.ceiling
    y.is_padded, end = True, y.signal.cells if y.signal.cells % WORD else None
    sizes = y.cells, period, Slot(NOW), lanes(dtype), (fixed and fixed.output_shift) or None
    charging = decay, gain, bias, 0 if initial is None else initial, v
    outputs = y.buffer, h and h.buffer, plan.counter(saturations)
    plan.call(
        update,
        plan.alike(node.inputs),
        sizes,
        end,
        charging,
        current_decay,
        i,
        (shift, split),
        limits,
        firing,
        *outputs,
    )
    if h:
        plan.record("membranes", node.name, h)
    return y


@kernel
def _decayed(state: Any, decay: Any, shift: Any, split: Any) -> Any:
    """In integers, state x decay / 2^shift toward zero. With `split`, in two parts that cannot overflow."""
    if shift is None:
        return state * decay
    if split is None:
        product = state * decay
        return (product + where(product < 0, product * 0 + ((1 << shift) - 1), 0)) >> shift
    size = absolute(state)
    size = (size >> shift) * decay + ((size & ((1 << shift) - 1)) * decay >> shift)
    return where(state < 0, 0 - size, size)


@kernel
def _saturated(h: Any, limits: Any) -> Any:
    if limits is None:
        return h
    return where(h > limits[1] - 1, limits[1] - 1, where(h < 1 - limits[1], 1 - limits[1], h))


@kernel
def _fire(
    charged: Any,
    v: Any,
    at: int,
    limits: Any,
    threshold: Any,
    rest: Any,
    late: Any,
    drop: Any,
    most: Any,
    ceiling: Any,
) -> Any:
    """Returns h, what is sent, and the next v. `late` is 1 to subtract and 0 to blank."""
    if ceiling is not None:
        return charged, where(charged > ceiling, ceiling, where(charged > 0, charged, 0)), charged
    if threshold is None:
        return charged, charged, charged
    h, level = charged, load_as(threshold, at, charged)
    if late is not None:
        h = where(v > level, _saturated(h - level, limits) * late, h)
    fired = h > level
    sent = convert(fired, h)
    if most is not None:
        fired = level <= h
        sent = convert(fired, h)
        if to_bits(fired & (level <= h - level)):
            times = where(fired, h / where(level > 0, level, 1), 0)
            sent = convert(convert(where(times > most, most, times), np.int32), h)
    v = h
    if rest is not None:
        v = where(fired, load_as(rest, at, h), h)
    if drop is not None:
        v = charged - sent * level
    return h, sent, v


@kernel
def _at_most(sent: Any, most: Any) -> int:
    """The neurons that send as many spikes as a signal can carry."""
    return 0 if most is None else count_bits(to_bits(sent > ops.MAX_SPIKES - 1))


@kernel
def _shifted(sent: Any, shift: Any) -> Any:
    if shift is None:
        return sent
    return sent >> shift


@kernel
def _before(end: Any, cell: int, values: Any) -> Any:
    if end is None:
        return values
    return where(lanes_before(end - cell, values), values, 0)


@kernel
def update(
    inputs: Any,
    sizes: Any,
    end: Any,
    charging: Any,
    current_decay: Any,
    currents: Any,
    rounding: Any,
    limits: Any,
    firing: Any,
    y: Any,
    membranes: Any,
    saturations: Any,
) -> None:
    """Each constant is a number, or a table that repeats after `period`. In step 0 the state is at rest.

    From `end` on is padding, which may hold anything in the inputs, and sends nothing.
    """
    (cells, period, now, zero, output_shift), (decay, gain, bias, initial, voltages) = sizes, charging
    at, saturated, unbounded = 0, 0, zero
    for cell in range(0, cells, lanes_of(zero)):
        if end is not None and cell >= end:
            store_as(y, cell, zero)
            continue
        x = zero
        for source in inputs:
            x += load_as(source, cell, zero)
        x = _before(end, cell, x)
        i = x * load_as(gain, at, zero)
        if currents is not None and now:
            i += _decayed(load_as(currents, cell, zero), load_as(current_decay, at, zero), *rounding)
        if limits is not None:
            widest, edge = limits
            outside = (x > widest - 1) | (x < -widest) | (i > edge) | (i < 1 - edge)
            i = where(i > edge, i - 2 * edge, where(i > -edge, i, i + 2 * edge))
        if currents is not None:
            store(currents, cell, i)
        v = load_as(voltages, cell, zero) if now else load_as(initial, at, zero)
        h = _decayed(v, load_as(decay, at, zero), *rounding) + i + load_as(bias, at, zero)
        if limits is not None:
            saturated += count_bits(to_bits(outside | (absolute(h) > edge - 1)))
        unbounded += h * 0
        h, sent, v = _fire(_saturated(h, limits), v, at, limits, *firing)
        saturated += _at_most(sent, firing[4])
        if membranes is not None:
            store(membranes, cell, h)
        store_as(y, cell, _before(end, cell, _shifted(sent, output_shift)))
        store(voltages, cell, v)
        at = at + lanes_of(zero) if at + lanes_of(zero) < period else 0
    saturations[0] += saturated + (total(unbounded) != 0)
