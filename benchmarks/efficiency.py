"""How near the engine comes to a core's peak, and where the rest of its time goes."""

from functools import partial

import numpy as np
from numba import njit

from benchmarks.subject import Subject
from benchmarks.timing import Contender, seconds_per_clip
from signal_sgn.kernel_cache import cached
from signal_sgn.simd import HAS_AVX512, load, store

_LANES = 256 if HAS_AVX512 else 64
_ROUNDS = 2_000_000


@cached
@njit
def _add_in_registers(values: np.ndarray, rounds: int) -> None:
    """Each sum feeds the next, so that the compiler can drop none."""
    a, b = load(values, 0, _LANES), load(values, _LANES, _LANES)
    for _ in range(rounds):
        a += b
        b += a
    store(values, 0, a + b)


def measure(subject: Subject, rounds: int) -> dict[str, object]:
    engine, sources = subject.simulator.engine, subject.sources
    kernels = np.array(engine.program.code.kernels)
    ticks = np.zeros(len(kernels), np.int64)

    inputs = {"input": subject.clips.swapaxes(1, 2).reshape(-1, *subject.clips.shape[1::2], 3)}
    engine.run(inputs, profile=ticks)

    seconds = seconds_per_clip(
        {
            "add": Contender(
                partial(_add_in_registers, np.ones(2 * _LANES, np.int16), _ROUNDS), 2 * _LANES * _ROUNDS
            ),
            "engine": Contender(partial(engine.run, inputs), len(sources)),
            "whole": Contender(partial(subject.simulate, sources), len(sources)),
        },
        5 * rounds,
    )
    events = float(subject.simulate(sources).tallies[:, :2].sum()) / len(sources)
    shares = ticks / ticks.sum() * min(seconds["engine"] / seconds["whole"], 1)
    return {
        "events_per_second": events / seconds["whole"],
        "peak_adds_per_second": 1 / seconds["add"],
        "share_of_peak": events / seconds["whole"] * seconds["add"],
        "share_of_time": {str(name): shares[kernels == name].sum() for name in np.unique(kernels)}
        | {"accounts": 1 - shares.sum()},
    }
