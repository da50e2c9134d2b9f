"""Places each group of neurons on cores, splitting it by joints and channels until all are within limits.

A core holds part of one group only. Synapses are stored one by one, as the Lava export builds them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from signal_sgn.deploy.netlist import Netlist
from signal_sgn.deploy.profile import Limits
from signal_sgn.deploy.reach import Reach
from signal_sgn.errors import CheckFailed

_WEIGHT_BITS = 8
_DELAY_BITS = 6
RESOURCES = {
    "neurons": "neurons",
    "axons_in": "input axons",
    "axons_out": "output axons",
    "synapse_bytes": "bytes of synapses",
}


@dataclass(frozen=True)
class Core:
    group: str
    joints: slice
    channels: slice
    used: dict[str, int]  # of each resource


@dataclass(frozen=True)
class Mapping:
    """Cores are numbered in running order, and fill one chip's tiles, row by row, before the next."""

    netlist: Netlist
    limits: Limits
    cores: tuple[Core, ...]
    problems: tuple[str, ...]  # limits that even a single neuron passes, and that its group ignores

    @property
    def chips(self) -> int:
        return -(-len(self.cores) // self.limits.cores_per_chip)

    def cores_of(self, group: str) -> list[tuple[int, Core]]:
        return [(number, core) for number, core in enumerate(self.cores) if core.group == group]

    def tightest(self, core: Core) -> tuple[str, float]:
        """The resource of which a core uses the greatest share, and that share."""
        shares = {name: used / getattr(self.limits, name).value for name, used in core.used.items()}
        return max(shares.items(), key=lambda item: item[1])

    def position(self, number: int) -> tuple[int, int]:
        """A core's tile as (east, north). Chips stand side by side from west to east."""
        chip, on_chip = divmod(number, self.limits.cores_per_chip)
        north, east = divmod(on_chip // self.limits.cores_per_tile.value, self.limits.tiles_east_west.value)
        return chip * self.limits.tiles_east_west.value + east, north


def map_to_cores(netlist: Netlist, limits: Limits) -> Mapping:
    signals = netlist.graph.signals
    axons_out = {name: np.zeros(signals[name].shape[1:], np.int64) for name in netlist.start}
    for stage in netlist.stages:
        for name in stage.inputs:
            axons_out[name] += 1
    cores: list[Core] = []
    problems: list[str] = []
    # A neuron needs an axon for each core that it reaches, so its targets are placed first.
    for group in reversed(netlist.groups):
        incoming = [Reach(c, signals[c.source]) for c in netlist.connections if c.target == group]
        allowed = {name: getattr(limits, name).value for name in RESOURCES}
        for name, needed in _largest_neuron(incoming, axons_out[group]).items():
            if needed > allowed[name]:
                limit = allowed.pop(name)
                problems.insert(
                    0,
                    f"a neuron of layer {group} needs {needed:,} {RESOURCES[name]}, and a core has {limit:,}",
                )
        placed = _split(group, incoming, axons_out[group], allowed)
        for core, reach in product(placed, incoming):
            axons_out[reach.connection.source] += reach.into(core.joints, core.channels) > 0
        cores = placed + cores
    return Mapping(netlist, limits, tuple(cores), tuple(problems))


def check_budget(
    mappings: Sequence[Mapping], max_cores: int | None = None, max_chips: int | None = None
) -> None:
    """The members of an ensemble add up, each on chips of its own."""
    for problem in (problem for mapping in mappings for problem in mapping.problems):
        raise CheckFailed(f"does not fit: {problem}")
    for budget, unit in ((max_cores, "core"), (max_chips, "chip")):
        used, size = 0, mappings[0].limits.cores_per_chip if unit == "chip" else 1
        needed = sum(-(-len(mapping.cores) // size) for mapping in mappings)
        for mapping in mappings if budget is not None else ():
            room = ((budget or 0) - used) * size
            if len(mapping.cores) > room:
                group = mapping.cores[room].group
                raise CheckFailed(
                    f"does not fit: layer {group} takes {len(mapping.cores_of(group))} core(s) and passes "
                    f"the limit of {budget} {unit}(s); in all, {needed} {unit}s are needed"
                )
            used += -(-len(mapping.cores) // size)


def _split(group: str, incoming: list[Reach], axons_out: np.ndarray, allowed: dict[str, int]) -> list[Core]:
    """The fewest cores that an even grid over joints and channels allows."""
    joints, channels = axons_out.shape
    grids = sorted(product(_part_counts(joints), _part_counts(channels)), key=lambda n: (n[0] * n[1], n[1]))
    for joint_parts, channel_parts in grids:
        cores = []
        for rows, columns in product(_parts(joints, joint_parts), _parts(channels, channel_parts)):
            cores.append(Core(group, rows, columns, _usage(incoming, axons_out, rows, columns)))
            if any(cores[-1].used[name] > limit for name, limit in allowed.items()):
                break
        else:
            return cores
    raise AssertionError("one neuron a core is always allowed")


def _usage(incoming: list[Reach], axons_out: np.ndarray, joints: slice, channels: slice) -> dict[str, int]:
    neurons = axons_out[joints, channels].size
    axons_in = bits = 0
    for reach in incoming:
        synapses = reach.into(joints, channels)
        axons_in += int(np.count_nonzero(synapses))
        bits += int(synapses.sum()) * _synapse_bits(reach, neurons)
    return {
        "neurons": neurons,
        "axons_in": axons_in,
        "axons_out": int(axons_out[joints, channels].sum()),
        "synapse_bytes": -(-bits // 8),
    }


def _largest_neuron(incoming: list[Reach], axons_out: np.ndarray) -> dict[str, int]:
    fans = np.array([reach.fan_in(axons_out.shape) for reach in incoming], np.int64)
    bits = np.tensordot([_synapse_bits(reach, 1) for reach in incoming], fans, 1)
    return {
        "axons_in": int(fans.sum(axis=0).max()),
        "axons_out": int(axons_out.max()),
        "synapse_bytes": -(-int(bits.max()) // 8),
    }


def _synapse_bits(reach: Reach, neurons: int) -> int:
    """A weight, the address of its target on the core, and a delay if the connection has one."""
    return _WEIGHT_BITS + (neurons - 1).bit_length() + _DELAY_BITS * bool(reach.connection.delay)


def _part_counts(size: int) -> list[int]:
    """Only the counts at which the largest part shrinks."""
    return sorted({-(-size // largest) for largest in range(1, size + 1)})


def _parts(size: int, count: int) -> Iterator[slice]:
    return (slice(size * part // count, size * (part + 1) // count) for part in range(count))
