"""Timing that a busy neighbour disturbs least: contenders take turns, and each keeps its best round."""

import math
import re
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple


class Contender(NamedTuple):
    run: Callable[[], object]
    clips: int  # in one run


def seconds_per_clip(contenders: Mapping[str, Contender], rounds: int) -> dict[str, float]:
    """The first round also warms up, so give at least two."""
    best = dict.fromkeys(contenders, math.inf)
    for _ in range(rounds):
        for name, (run, clips) in contenders.items():
            began = time.perf_counter()
            run()
            best[name] = min(best[name], (time.perf_counter() - began) / clips)
    return best


def ratios(times: Mapping[str, float], ours: str, peers: Mapping[str, str]) -> dict[str, Any]:
    """By key, for the contenders whose names match `ours` and that key's pattern."""

    def named(pattern: str) -> list[str]:
        return [name for name in times if re.match(pattern, name)]

    return {key: _ratio(times, named(ours), named(pattern)) for key, pattern in peers.items()}


def _ratio(times: Mapping[str, float], ours: Iterable[str], theirs: Iterable[str]) -> dict[str, object]:
    """Each side at its best setting."""
    our_best, their_best = (min(side, key=times.__getitem__) for side in (ours, theirs))
    return {
        "ratio": times[their_best] / times[our_best],
        "ours": our_best,
        "theirs": their_best,
        "ms_per_clip": {name: 1000 * seconds for name, seconds in times.items()},
    }
