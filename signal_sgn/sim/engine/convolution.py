"""Three kernels for convolutions and dense layers, which give the same sums.

`convolve` gathers each output row's events. Where a row has too little work to pay for finding them, `spread`
takes each event to its rows. In a step with many spikes, `multiply` ignores the events, and takes every byte.
"""

from typing import Any

import numpy as np
from numba import types

from signal_sgn.graph import maps
from signal_sgn.sim.engine.assembler import Buffer
from signal_sgn.sim.engine.frames import TOO_MANY, finish, first_event
from signal_sgn.sim.engine.job import Job
from signal_sgn.sim.engine.machine import BLOCK, STEP, WORD, Slot, kernel, lanes
from signal_sgn.sim.engine.plan import Plan
from signal_sgn.simd import (
    HAS_AVX2,
    REGISTER_BYTES,
    Vector,
    convert,
    four_bytes,
    join_pairs,
    lanes_of,
    load,
    load_as,
    multiply_bytes,
    multiply_pairs,
    prefetch,
    store,
)

_CACHE_BYTES = 2**18
_SPIKES_IN_16_BITS = (2**15 - 1) // 127
_THIN_BYTES = 2048  # of one tap's weights, at the width of the sums
_DENSEST = 0.4 * REGISTER_BYTES / 32  # the share of cells with events, past which `multiply` is the quicker
_TILE_ROWS, _TILE_OUTPUTS = 5, 16


def plan_conv(plan: Plan, conv: maps.Conv, job: Job) -> None:
    rows, taps = conv.window.sources.shape
    is_thin = conv.input[-1] * conv.output[-1] * job.sums.itemsize <= _THIN_BYTES
    if job.x.signal.max_count and taps > 1 and rows > 1 and is_thin:
        _plan_spreading(plan, conv, job)
    elif (quads := _in_quads(conv, job)) is None:
        _plan_gathering(plan, conv, job, plan.events(job.x))
    else:
        events = plan.events(job.x, int(_DENSEST * job.x.cells))
        _plan_gathering(plan, conv, job, events)
        _plan_multiplying(plan, conv, job, events[0], quads)


def _plan_gathering(plan: Plan, conv: maps.Conv, job: Job, events: tuple[Buffer, Buffer]) -> None:
    """A run is taps in a row that read cells in a row, so that their events follow one another too.

    With 4 channels, taps 3 to 5 on rows 7 to 9 are the run (28, 40, 16): cell 30 takes the weights' row 14.
    """
    sources, (_, inputs, outputs) = conv.window.sources, (blocks := conv.blocks()).shape
    target, tap = np.nonzero(sources != maps.PADDING)
    first = job.x.place(sources[target, tap] * inputs)
    origin = first - tap * inputs
    begins = np.ones(len(first), bool)
    begins[1:] = (np.diff(target) != 0) | (np.diff(origin) != 0) | (np.diff(first) != inputs)
    runs = np.stack([first[begins], first[np.roll(begins, -1)] + inputs, origin[begins]], axis=1)
    ends = np.bincount(target[begins], minlength=len(sources)).cumsum()
    targets = np.stack([ends, job.y.place(np.arange(len(sources)) * outputs)], axis=1)
    # Spikes on 8-bit weights are summed in 16 bits, which are emptied into wider sums before they fill.
    weights, most = job.weights(blocks), job.x.signal.max_count
    has_parts = job.sums == np.int32 and weights.itemsize == 1 and 0 < most < 256
    # A panel is the outputs whose sums stay in registers together.
    zero = lanes(np.int16 if has_parts else job.sums, 8, outputs)
    wide = Vector(types.int32, zero.lanes) if has_parts else None
    rows = np.pad(weights.reshape(-1, outputs), ((0, 0), (0, -outputs % zero.lanes)))
    panels = rows.reshape(len(rows), -1, zero.lanes).swapaxes(0, 1)
    line = 64 // rows.itemsize * (panels[0].nbytes <= _CACHE_BYTES)
    tables = *events, runs.astype(np.int32), targets.astype(np.int32), panels
    sizes = len(targets), len(panels), panels[0].size, line, Slot(STEP), Slot(BLOCK)
    plan.call(convolve, None if most == 1 else job.x.buffer, tables, sizes, zero, wide, job.out)


@kernel
def convolve(x: Any, tables: Any, sizes: Any, zero: Any, wide: Any, out: Any) -> None:
    """Each event adds its row of weights, times its value if there is an `x`."""
    listed, starts, runs, targets, weights = tables
    target_count, panels, panel_size, line, step, block = sizes
    if listed[0] == TOO_MANY:
        return
    for panel in range(panels - 1, -1, -1):
        if line and step == 0 and block > 4:
            # Events would fetch these rows from the last-level cache one at a time.
            for at in range(panel * panel_size, (panel + 1) * panel_size, line):
                prefetch(weights, at)
        run = 0
        for target in range(target_count):
            sums, emptied, spikes = zero, wide, 0
            while run < targets[2 * target]:
                event, end = first_event(starts, runs[3 * run]), runs[3 * run + 1]
                origin = panel * panel_size - runs[3 * run + 2] * lanes_of(zero)
                # LLVM would unroll a counted loop, and then mispredict the end of each part.
                while listed[event] < end:
                    cell = listed[event]
                    if wide is not None:
                        spikes += int(_value(x, cell))
                        if spikes > _SPIKES_IN_16_BITS:
                            sums, emptied, spikes = (
                                zero,
                                emptied + convert(sums, wide),
                                int(_value(x, cell)),
                            )
                    sums += load_as(weights, origin + cell * lanes_of(zero), zero) * _value(x, cell)
                    event += 1
                run += 1
            at = targets[2 * target + 1] + panel * lanes_of(zero)
            if wide is None:
                finish(sums, at, *out)
            else:
                finish(emptied + convert(sums, wide), at, *out)


@kernel
def _value(x: Any, cell: int) -> Any:
    if x is None:
        return 1
    return x[cell]


def _plan_spreading(plan: Plan, conv: maps.Conv, job: Job) -> None:
    """A link is (a tap's weights, its target's sums). Each row has as many, so that no branch is a guess."""
    sources, (_, inputs, outputs) = conv.window.sources, (blocks := conv.blocks()).shape
    zero = lanes(job.sums, 4, outputs)
    width, rows = -(-outputs // zero.lanes) * zero.lanes, int(np.prod(conv.window.space))
    target, tap = np.nonzero(sources != maps.PADDING)
    order = np.argsort(sources[target, tap], kind="stable")
    target, tap, source = target[order], tap[order], sources[target, tap][order]
    place = np.arange(len(source)) - np.searchsorted(source, source)
    links = np.full((rows, place.max(initial=0) + 1, 2), (0, len(sources) * width), np.int32)
    links[source, place] = np.stack([tap * inputs * width, target * width], axis=1)
    row, channel = np.divmod(np.arange(rows * inputs), inputs)
    cells = np.stack([job.x.table(x, np.int32) for x in (row * links[0].size, channel * width)], axis=1)
    weights = np.pad(blocks, ((0, 0), (0, 0), (0, width - outputs))).astype(job.sums)
    places = job.y.place(np.arange(len(sources)) * outputs)
    tables = plan.events(job.x)[0], cells, links, weights, places
    sums, x = plan.scratch(job.sums, (len(sources) + 1) * width), job.x.buffer
    sizes = job.x.cells, links[0].size, len(sources), width
    plan.call(spread, None if job.x.signal.max_count == 1 else x, tables, sizes, zero, sums, job.out)


@kernel
def spread(x: Any, tables: Any, sizes: Any, zero: Any, sums: Any, out: Any) -> None:
    (listed, cells, links, weights, places), (end, link_words, targets, width) = tables, sizes
    for at in range(0, targets * width, lanes_of(zero)):
        store(sums, at, zero)
    for panel in range(0, width, lanes_of(zero)):
        event = 0
        while listed[event] < end:
            cell = listed[event]
            link, channel, value = cells[2 * cell], cells[2 * cell + 1] + panel, _value(x, cell)
            last = link + link_words
            while link < last:
                at, row = links[link + 1] + panel, load_as(weights, links[link] + channel, zero)
                store(sums, at, load_as(sums, at, zero) + row * value)
                link += 2
            event += 1
    for target in range(targets):
        for panel in range(0, width, lanes_of(zero)):
            finish(load_as(sums, target * width + panel, zero), places[target] + panel, *out)


def _in_quads(conv: maps.Conv, job: Job) -> np.ndarray | None:
    """The weights as [panel, four inputs, output, 4], if bytes hold them and 16 bits each half of a sum."""
    most, rows = job.x.signal.max_count, len(conv.window.sources)
    is_in_bytes = job.sums.kind == "i" and job.sums.itemsize <= 4 and 0 < most < 128
    if not (HAS_AVX2 and is_in_bytes and rows >= _TILE_ROWS and np.abs(conv.weight).max() < 128):
        return None
    matrix = conv.blocks().reshape(-1, conv.output[-1]).astype(np.int8)
    matrix = np.pad(matrix, ((0, -len(matrix) % 4), (0, -matrix.shape[1] % _TILE_OUTPUTS)))
    halves = matrix.reshape(-1, 2, 2, matrix.shape[1])
    if max(np.maximum(side, 0).sum(axis=(0, 2)).max() for side in (halves, -halves)) * most >= 2**15:
        return None
    return np.ascontiguousarray(matrix.reshape(len(halves), 4, -1, _TILE_OUTPUTS).transpose(2, 0, 3, 1))


def _plan_multiplying(plan: Plan, conv: maps.Conv, job: Job, listed: Buffer, quads: np.ndarray) -> None:
    sources, inputs, outputs = conv.window.sources, conv.input[-1], conv.output[-1]
    starts = np.where(sources == maps.PADDING, -1, job.x.place(sources * inputs)).astype(np.int32)
    places, depth = job.y.place(np.arange(len(sources)) * outputs), 4 * quads.shape[1]
    tables, sizes = (starts, quads.view(np.int16), places), (*sources.shape, inputs, depth, len(quads))
    tile = plan.scratch(np.uint8, _TILE_ROWS * depth)
    plan.call(multiply, job.x.buffer, listed, tables, sizes, tile, job.out)


@kernel
def multiply(x: Any, listed: Any, tables: Any, sizes: Any, tile: Any, out: Any) -> None:
    """Five rows at a time are laid out with their taps side by side, and keep their sums in registers."""
    (starts, weights, places), (targets, taps, inputs, depth, panels) = tables, sizes
    if listed[0] != TOO_MANY:
        return
    zero = load(weights, 0, WORD) * 0
    for top in range(0, targets, _TILE_ROWS):
        rows = min(_TILE_ROWS, targets - top)
        for row in range(rows):
            for tap in range(taps):
                start = starts[(top + row) * taps + tap]
                for c in range(0, inputs, WORD):
                    values = load(x, max(start, 0) + c, WORD)
                    store(tile, row * depth + tap * inputs + c, values & -np.int64(start >= 0))
        for panel in range(panels - 1, -1, -1):
            s0 = s1 = s2 = s3 = s4 = zero
            for k in range(0, depth, 4):
                quad = load_as(weights, (panel * depth + k) * (_TILE_OUTPUTS // 2), zero)
                s0 += multiply_bytes(quad, four_bytes(tile, k))
                s1 += multiply_bytes(quad, four_bytes(tile, k + depth))
                s2 += multiply_bytes(quad, four_bytes(tile, k + 2 * depth))
                s3 += multiply_bytes(quad, four_bytes(tile, k + 3 * depth))
                s4 += multiply_bytes(quad, four_bytes(tile, k + 4 * depth))
            for row, halves in enumerate((s0, s1, s2, s3, s4)):
                if row < rows:
                    sums = multiply_pairs(join_pairs(halves), 0x10001)
                    finish(sums, places[top + row] + panel * _TILE_OUTPUTS, *out)
