"""Places each group of neurons on cores, splitting it by joints and channels until every core is in its limits.

A core holds part of one group only. Synapses are stored one by one, as the Lava export builds them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from signal_sgn.deploy.netlist import Connection, Netlist
from signal_sgn.deploy.profile import Limits
from signal_sgn.errors import CheckFailed
from signal_sgn.graph import ops
from signal_sgn.graph.signal import Signal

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
    # A neuron needs an axon for each core that it reaches, so its targets are placed first.
    for group in reversed(netlist.groups):
        incoming = [Reach(c, signals[c.source]) for c in netlist.connections if c.target == group]
        placed = _split(group, incoming, axons_out[group], limits)
        for core, reach in product(placed, incoming):
            axons_out[reach.connection.source] += reach.into(core.joints, core.channels) > 0
        cores = placed + cores
    return Mapping(netlist, limits, tuple(cores))


def check_budget(
    mappings: Sequence[Mapping], max_cores: int | None = None, max_chips: int | None = None
) -> None:
    """The members of an ensemble add up, each on chips of its own."""
    for budget, unit in ((max_cores, "core"), (max_chips, "chip")):
        used, size = 0, mappings[0].limits.cores_per_chip if unit == "chip" else 1
        needed = sum(-(-len(mapping.cores) // size) for mapping in mappings)
        for mapping in mappings if budget is not None else ():
            room = ((budget or 0) - used) * size
            if len(mapping.cores) > room:
                group = mapping.cores[room].group
                raise CheckFailed(
                    f"does not fit: layer {group} takes {len(mapping.cores_of(group))} core(s) and passes the "
                    f"limit of {budget} {unit}(s); in all, {needed} {unit}s are needed"
                )
            used += -(-len(mapping.cores) // size)


class Reach:
    """How many synapses each source of a connection has on a part of the target."""

    def __init__(self, connection: Connection, source: Signal) -> None:
        self.connection = connection
        self._shape = source.joints, source.channels
        self._present = connection.op.weight != 0
        if isinstance(connection.op, ops.Conv):
            self._running = np.pad(self._present[0].cumsum(axis=-1), ((0, 0), (0, 0), (1, 0)))

    def into(self, joints: slice, channels: slice) -> np.ndarray:
        """[source joints, source channels]"""
        reach = np.zeros(self._shape, np.int64)
        if isinstance(self.connection.op, ops.Conv):
            by_tap = self._running[..., channels.stop] - self._running[..., channels.start]
            for tap, synapses in enumerate(by_tap):
                offset = tap - len(by_tap) // 2
                reach[max(joints.start + offset, 0) : max(joints.stop + offset, 0)] += synapses
        elif isinstance(self.connection.op, ops.JointMix):
            reach[:, channels] = np.broadcast_to(self._present[:, joints].sum(axis=1), self._shape)[
                :, channels
            ]
        else:
            reach[joints, channels] = self._present[joints, channels]
        return reach


def _split(group: str, incoming: list[Reach], axons_out: np.ndarray, limits: Limits) -> list[Core]:
    """The fewest cores that an even grid over joints and channels allows."""
    joints, channels = axons_out.shape
    grids = sorted(product(_part_counts(joints), _part_counts(channels)), key=lambda n: (n[0] * n[1], n[1]))
    excess = ""
    for joint_parts, channel_parts in grids:
        cores = []
        for rows, columns in product(_parts(joints, joint_parts), _parts(channels, channel_parts)):
            cores.append(Core(group, rows, columns, _usage(incoming, axons_out, rows, columns)))
            if excess := _excess(cores[-1], limits):
                break
        else:
            return cores
    raise CheckFailed(f"does not fit: one neuron of layer {group} needs {excess}")


def _usage(incoming: list[Reach], axons_out: np.ndarray, joints: slice, channels: slice) -> dict[str, int]:
    neurons = axons_out[joints, channels].size
    address_bits = (neurons - 1).bit_length()
    axons_in = bits = 0
    for reach in incoming:
        synapses = reach.into(joints, channels)
        axons_in += int(np.count_nonzero(synapses))
        bits += int(synapses.sum()) * (
            _WEIGHT_BITS + address_bits + _DELAY_BITS * bool(reach.connection.delay)
        )
    return {
        "neurons": neurons,
        "axons_in": axons_in,
        "axons_out": int(axons_out[joints, channels].sum()),
        "synapse_bytes": -(-bits // 8),
    }


def _excess(core: Core, limits: Limits) -> str:
    for name, used in core.used.items():
        if used > (limit := getattr(limits, name).value):
            return f"{used:,} {RESOURCES[name]}, against a core's limit of {limit:,}"
    return ""


def _part_counts(size: int) -> list[int]:
    """Only the counts at which the largest part shrinks."""
    return sorted({-(-size // largest) for largest in range(1, size + 1)})


def _parts(size: int, count: int) -> Iterator[slice]:
    return (slice(size * part // count, size * (part + 1) // count) for part in range(count))
