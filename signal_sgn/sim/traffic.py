"""Counts what a clip's activity does on the cores that it is mapped to. It prices nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from signal_sgn.deploy.mapping import Mapping
from signal_sgn.deploy.netlist import Connection
from signal_sgn.deploy.partition import crossings
from signal_sgn.deploy.reach import Reach
from signal_sgn.graph import ops
from signal_sgn.graph.signal import Carries, Signal
from signal_sgn.sim.engine import Run
from signal_sgn.sim.kernels import kernel

_PAYLOAD_BYTES = {Carries.SPIKES: 0, Carries.COUNTS: 1, Carries.REAL: 2}
_HOST = -1


class Count(IntEnum):
    """The columns of `Traffic.by_node`."""

    SYNAPTIC_EVENTS = 0
    RELAY_EVENTS = 1  # on synapses that only the mapping has
    NEURON_UPDATES = 2
    RELAY_UPDATES = 3
    SPIKES_SENT = 4  # binary or graded
    MESSAGES = 5
    HOPS_EAST_WEST = 6
    HOPS_NORTH_SOUTH = 7
    BYTES_TO_CHIP = 8
    BYTES_TO_HOST = 9


class Load(IntEnum):
    """The last axis of `Traffic.by_core`, named as in a profile's times."""

    SYNAPTIC_EVENT = 0
    MESSAGE_IN = 1
    MESSAGE_OUT = 2
    SPIKE = 3
    NEURON_UPDATE = 4


@dataclass(frozen=True)
class Traffic:
    by_node: np.ndarray  # [graph nodes, Count]
    by_core: np.ndarray  # [steps, cores, Load], for one clip alone on the chip


@dataclass(frozen=True)
class _Bundles:
    """Axons that leave one joint on one core for one other core."""

    ends: np.ndarray  # [bundles, (joint, source core, target core, first channel, first and last of reach)]
    reach: np.ndarray  # the synapses behind each axon, bundle after bundle
    hops: np.ndarray  # [bundles, (east-west, north-south)]


class TrafficCounter:
    def __init__(self, mapping: Mapping) -> None:
        self._mapping, self._netlist, self._graph = mapping, mapping.netlist, mapping.netlist.graph
        self._bundles = [(c, self._bundle(c)) for c in self._netlist.connections]
        self._crossings = crossings(self._graph)
        self._homes = {group: _extents(mapping, group) for group in self._netlist.groups}
        self._host_readers = {
            group: sum(group in stage.inputs for stage in self._netlist.stages) for group in self._homes
        }

    def count(self, persons: Sequence[Run]) -> Traffic:
        """The persons of a clip pass through the same cores, one after the other."""
        by_node = np.zeros((len(self._graph.nodes), len(Count)), np.int64)
        by_core = np.zeros((self._netlist.steps(len(persons)), len(self._mapping.cores), len(Load)), np.int64)
        by_core[:, :, Load.NEURON_UPDATE] = [core.used["neurons"] for core in self._mapping.cores]
        for number, run in enumerate(persons):
            self._count_person(run, by_node, by_core[number * self._netlist.frames :])
        return Traffic(by_node, by_core)

    def _count_person(self, run: Run, by_node: np.ndarray, by_core: np.ndarray) -> None:
        graph, start = self._graph, self._netlist.start
        active = {
            name: (run.values[name] != 0).view(np.uint8)
            for name in (*start, *(node.name for node in graph.loops))
        }
        for group, homes in self._homes.items():
            row, to_host = by_node[graph.index[group]], self._host_readers[group]
            sent = _emit(active[group], homes, to_host, by_core[start[group] :])
            updates = Count.RELAY_UPDATES if self._netlist.is_relay(group) else Count.NEURON_UPDATES
            row[updates] += active[group].size
            row[Count.SPIKES_SENT] += sent
            row[Count.MESSAGES] += sent * to_host
        for connection, bundles in self._bundles:
            timeline = by_core[start[connection.source] :]
            events, *routing = _deliver(
                active[connection.reads], bundles.ends, bundles.reach, bundles.hops, timeline
            )
            column = Count.RELAY_EVENTS if isinstance(connection.op, ops.Wire) else Count.SYNAPTIC_EVENTS
            by_node[graph.index[connection.node], column] += events
            by_node[graph.index[connection.source], Count.MESSAGES : Count.BYTES_TO_CHIP] += routing
        for crossing in self._crossings:
            column = Count.BYTES_TO_CHIP if crossing.to_chip else Count.BYTES_TO_HOST
            size = np.count_nonzero(active[crossing.name]) * event_bytes(crossing.signal)
            by_node[graph.index[crossing.name], column] += size

    def _bundle(self, connection: Connection) -> _Bundles:
        mapping, source = self._mapping, self._graph.signals[connection.source]
        reach = Reach(connection, source)
        homes = [(number, core.joints, core.channels) for number, core in mapping.cores_of(connection.source)]
        ends, rows, hops, size = [], [np.zeros(0, np.int64)], [], 0
        for target, core in mapping.cores_of(connection.target):
            synapses = reach.into(core.joints, core.channels)
            for home, joints, channels in homes or [
                (_HOST, slice(0, source.joints), slice(0, source.channels))
            ]:
                for joint in joints.start + np.flatnonzero(synapses[joints, channels].any(axis=1)):
                    used = channels.start + np.flatnonzero(synapses[joint, channels])
                    rows.append(synapses[joint, used[0] : used[-1] + 1].copy())
                    ends.append((joint, home, target, used[0], size, size := size + len(rows[-1])))
                    hops.append(np.subtract(mapping.position(target), mapping.position(max(home, 0))))
        return _Bundles(
            np.array(ends, np.int64).reshape(-1, 6),
            np.concatenate(rows).astype(np.int32),
            np.abs(np.array(hops, np.int64)).reshape(-1, 2),
        )


def event_bytes(signal: Signal) -> int:
    """A value that is not zero crosses as its address, and its size unless it is a binary spike."""
    address_bits = max((signal.width - 1).bit_length(), 1)
    return -(-address_bits // 8) + _PAYLOAD_BYTES[signal.carries]


def _extents(mapping: Mapping, group: str) -> np.ndarray:
    return np.array(
        [
            (number, core.joints.start, core.joints.stop, core.channels.start, core.channels.stop)
            for number, core in mapping.cores_of(group)
        ]
    )


@kernel
def _emit(active: np.ndarray, homes: np.ndarray, to_host: int, by_core: np.ndarray) -> int:
    assert len(by_core) >= len(active)
    total = 0
    for step in range(len(active)):
        for core, first_joint, last_joint, first_channel, last_channel in homes:
            sent = 0
            for joint in range(first_joint, last_joint):
                row = active[step, joint, first_channel:last_channel]
                for c in range(len(row)):
                    sent += row[c]
            by_core[step, core, Load.SPIKE.value] += sent
            by_core[step, core, Load.MESSAGE_OUT.value] += sent * to_host
            total += sent
    return total


@kernel
def _deliver(
    active: np.ndarray, ends: np.ndarray, reach: np.ndarray, hops: np.ndarray, by_core: np.ndarray
) -> tuple[int, int, int, int]:
    """Returns the synaptic events, and the messages between cores with their hops each way."""
    assert len(by_core) > len(active)
    all_events = all_messages = east_west = north_south = 0
    for step in range(len(active)):
        for bundle in range(len(ends)):
            joint, source, target, channel, first, last = ends[bundle]
            sending, behind = active[step, joint, channel:], reach[first:last]
            events = messages = 0
            for c in range(len(behind)):
                events += sending[c] * behind[c]
                messages += sending[c] & (behind[c] != 0)
            by_core[step + 1, target, Load.SYNAPTIC_EVENT.value] += events
            by_core[step + 1, target, Load.MESSAGE_IN.value] += messages
            all_events += events
            if source != _HOST:
                by_core[step, source, Load.MESSAGE_OUT.value] += messages
                all_messages += messages
                east_west += messages * hops[bundle, 0]
                north_south += messages * hops[bundle, 1]
    return all_events, all_messages, east_west, north_south
