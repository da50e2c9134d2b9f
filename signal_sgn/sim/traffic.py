"""Counts what a clip's activity does on the cores that it is mapped to. It prices nothing.

Each count is a weighted sum of the values that are not zero: a question for the census, whose answer is
then posted to the nodes and the cores that it concerns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from signal_sgn.deploy.mapping import Core, Mapping
from signal_sgn.deploy.netlist import Connection
from signal_sgn.deploy.partition import crossings
from signal_sgn.deploy.reach import Reach
from signal_sgn.graph import ops
from signal_sgn.graph.signal import Carries, Signal
from signal_sgn.sim.activity import STEP_LANES, Activity, BitLayout, pack_words
from signal_sgn.sim.census import Census, terms_of
from signal_sgn.sim.kernels import kernel
from signal_sgn.simd import convert, item, load, store, total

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
    """The rows of `Traffic.loads`, named as in a profile's times."""

    SYNAPTIC_EVENT = 0
    MESSAGE_IN = 1
    MESSAGE_OUT = 2
    SPIKE = 3


@dataclass(frozen=True)
class Timetable:
    """A slot is one core in one step. A core has slots only for the steps in which a clip can reach it."""

    cores: np.ndarray  # [slots]
    steps: np.ndarray  # [slots], of which some lie past the end and stay empty
    duration: int
    neurons: np.ndarray  # [cores], which update in every step


@dataclass(frozen=True)
class Traffic:
    by_node: np.ndarray  # [graph nodes, Count]
    loads: np.ndarray  # [Load, slots], for one clip alone on the chip
    timetable: Timetable


class TrafficCounter:
    def __init__(self, mapping: Mapping, layout: BitLayout, persons: int = 1) -> None:
        self._mapping, self._layout = mapping, layout
        self._netlist, self._graph = mapping.netlist, mapping.netlist.graph
        self._tiles = [mapping.position(number) for number in range(len(mapping.cores))]
        self._origins, self._timetable = self._plan_slots(persons)
        self._questions: list[np.ndarray] = []
        self._postings: dict[str, list[tuple[int, int, int]]] = {"loads": [], "nodes": []}
        self._updates = np.zeros((len(self._graph.nodes), len(Count)), np.int64)
        for group in self._netlist.groups:
            self._ask_what_it_sends(group)
        for connection in self._netlist.connections:
            self._ask_what_it_delivers(connection)
        for crossing in crossings(self._graph):
            self._ask(terms_of(np.ones(crossing.signal.shape[1:]), layout.words[crossing.name]))
            column = Count.BYTES_TO_CHIP if crossing.to_chip else Count.BYTES_TO_HOST
            self._post_to_node(crossing.name, column, event_bytes(crossing.signal))
        self._census = Census.of(self._questions)
        self._to_loads, self._to_nodes = (
            np.array(rows, np.int64).reshape(-1, 3) for rows in self._postings.values()
        )

    def count(self, persons: Sequence[Activity]) -> Traffic:
        """The persons of a clip pass through the same cores, one after the other."""
        by_node, loads = (
            self._updates * len(persons),
            np.zeros((len(Load), len(self._timetable.cores)), np.int32),
        )
        for number, activity in enumerate(persons):
            answers = self._census.take(activity.bits)
            _post(answers, self._to_loads, number * self._netlist.frames, loads, self._to_nodes, by_node)
        return Traffic(by_node, loads, self._timetable)

    def _plan_slots(self, persons: int) -> tuple[list[int], Timetable]:
        """Also returns the slot that each core would have in step 0."""
        netlist, moments = self._netlist, {name: [step] for name, step in self._netlist.start.items()}
        for connection in netlist.connections:
            moments[connection.target].append(netlist.start[connection.source] + 1)
        span = self._layout.steps + (persons - 1) * netlist.frames
        windows = [
            np.arange(min(moments[c.group]), max(moments[c.group]) + span) for c in self._mapping.cores
        ]
        sizes = np.array([len(window) for window in windows], int)
        origins = [int(end - window[-1] - 1) for end, window in zip(sizes.cumsum(), windows, strict=True)]
        neurons = np.array([core.used["neurons"] for core in self._mapping.cores], int)
        steps = np.concatenate([np.zeros(0, int), *windows])
        return origins, Timetable(np.arange(len(sizes)).repeat(sizes), steps, netlist.steps(persons), neurons)

    def _ask_what_it_sends(self, group: str) -> None:
        to_host, step = (
            sum(group in stage.inputs for stage in self._netlist.stages),
            self._netlist.start[group],
        )
        updates = Count.RELAY_UPDATES if self._netlist.is_relay(group) else Count.NEURON_UPDATES
        self._updates[self._graph.index[group], updates] = self._graph.signals[group].cells
        for number, core in self._mapping.cores_of(group):
            self._ask(self._cells_on(core, group))
            self._post_to_core(number, Load.SPIKE, step)
            self._post_to_core(number, Load.MESSAGE_OUT, step, to_host)
            self._post_to_node(group, Count.SPIKES_SENT)
            self._post_to_node(group, Count.MESSAGES, to_host)

    def _ask_what_it_delivers(self, connection: Connection) -> None:
        source, step = connection.source, self._netlist.start[connection.source]
        signal, first_word = self._graph.signals[source], self._layout.words[connection.reads]
        homes = {n: self._cells_on(core, connection.reads) for n, core in self._mapping.cores_of(source)}
        homes = homes or {_HOST: terms_of(np.ones(signal.shape[1:]), first_word)}
        senders, owners = np.concatenate([*homes.values()]), np.repeat([*homes], [*map(len, homes.values())])
        reach = Reach(connection, signal)
        column = Count.RELAY_EVENTS if isinstance(connection.op, ops.Wire) else Count.SYNAPTIC_EVENTS
        for target, core in self._mapping.cores_of(connection.target):
            synapses = reach.into(core.joints, core.channels)
            self._ask(terms_of(synapses, first_word))
            self._post_to_core(target, Load.SYNAPTIC_EVENT, step + 1)
            self._post_to_node(connection.node, column)
            axons = senders.copy()
            axons[:, 1] &= pack_words(synapses > 0).view(np.int32).ravel()[senders[:, 0] - first_word]
            for home in set(owners[axons[:, 1] != 0].tolist()):
                self._ask(axons[(owners == home) & (axons[:, 1] != 0)])
                self._post_to_core(target, Load.MESSAGE_IN, step + 1)
                if home != _HOST:
                    (east, north), (to_east, to_north) = self._tiles[home], self._tiles[target]
                    self._post_to_core(home, Load.MESSAGE_OUT, step)
                    self._post_to_node(source, Count.MESSAGES)
                    self._post_to_node(source, Count.HOPS_EAST_WEST, abs(to_east - east))
                    self._post_to_node(source, Count.HOPS_NORTH_SOUTH, abs(to_north - north))

    def _cells_on(self, core: Core, name: str) -> np.ndarray:
        """The terms that count a core's part of the signal `name`."""
        flags = np.zeros(self._graph.signals[name].channels, bool)
        flags[core.channels] = True
        masks = pack_words(flags).view(np.int32)
        words = np.flatnonzero(masks)
        terms = np.ones((core.joints.stop - core.joints.start, len(words), 3), np.int32)
        joints = np.arange(core.joints.start, core.joints.stop)[:, None]
        terms[..., 0], terms[..., 1] = self._layout.words[name] + joints * len(masks) + words, masks[words]
        return terms.reshape(-1, 3)

    def _ask(self, terms: np.ndarray) -> None:
        self._questions.append(terms)

    def _post_to_core(self, core: int, load: Load, step: int, factor: int = 1) -> None:
        self._post("loads", load * len(self._timetable.cores) + self._origins[core] + step, factor)

    def _post_to_node(self, name: str, count: Count, factor: int = 1) -> None:
        self._post("nodes", self._graph.index[name] * len(Count) + count, factor)

    def _post(self, table: str, place: int, factor: int) -> None:
        if factor:
            self._postings[table].append((len(self._questions) - 1, place, factor))


def event_bytes(signal: Signal) -> int:
    """A value that is not zero crosses as its address, and its size unless it is a binary spike."""
    address_bits = max((signal.width - 1).bit_length(), 1)
    return -(-address_bits // 8) + _PAYLOAD_BYTES[signal.carries]


@kernel
def _post(
    answers: np.ndarray,
    to_loads: np.ndarray,
    later: int,
    loads: np.ndarray,
    to_nodes: np.ndarray,
    by_node: np.ndarray,
) -> None:
    """A posting is (question, place, factor). A core's gets each step's answer, and a node's their sum."""
    steps, cells = answers.shape[1], by_node.reshape(-1)
    sums = np.zeros(len(answers), np.int64)
    for step in range(0, steps, STEP_LANES):
        for question in range(len(answers)):
            sums[question] += total(convert(load(answers, question * steps + step, STEP_LANES), np.int64))
        for row in range(0, to_loads.size, 3):
            answer, at = (
                load(answers, item(to_loads, row) * steps + step, STEP_LANES),
                item(to_loads, row + 1) + later + step,
            )
            store(loads, at, load(loads, at, STEP_LANES) + answer * item(to_loads, row + 2))
    for row in range(0, to_nodes.size, 3):
        cells[item(to_nodes, row + 1)] += item(sums, item(to_nodes, row)) * item(to_nodes, row + 2)
