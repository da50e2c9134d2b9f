"""What one person's clip did in a graph, in the compact form that the accounts are drawn from."""

from typing import NamedTuple

import numpy as np

from signal_sgn.deploy.netlist import build_netlist
from signal_sgn.deploy.partition import crossings
from signal_sgn.graph.graph import Graph
from signal_sgn.sim.engine import Run, Values

WORD_BITS = 32
STEP_LANES = 16


class Activity(NamedTuple):
    tallies: np.ndarray  # [nodes, Tally]
    bits: np.ndarray  # uint32 [words, steps]: which values are not zero
    sent: np.ndarray  # [nodes, joints]: the spikes of each joint
    logits: np.ndarray
    values: Values  # of every node, which only the general engine keeps


class BitLayout:
    """Each signal that travels on the chip or to it has a bit for each value, a joint's channels in words.

    Steps come last, in whole vectors, so that one instruction counts a word at 16 steps.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph, self.words, self._size = graph, {}, 0
        crossing, loops = (sent.name for sent in crossings(graph)), (node.name for node in graph.loops)
        senders = {*build_netlist(graph).groups, *crossing, *loops}
        for name in sorted(senders, key=graph.index.__getitem__):
            self.words[name] = self._size
            self._size += graph.signals[name].joints * self.words_per_joint(name)
        steps = max((graph.signals[name].steps for name in senders), default=1)
        self.steps = -(-steps // STEP_LANES) * STEP_LANES
        self._joints = max(signal.joints for signal in graph.signals.values())

    def words_per_joint(self, name: str) -> int:
        return -(-self.graph.signals[name].channels // WORD_BITS)

    def blank(self, tallies: np.ndarray) -> Activity:
        bits = np.zeros((self._size, self.steps), np.uint32)
        return Activity(tallies, bits, np.zeros((len(tallies), self._joints), np.int64), np.zeros(0), {})

    def pack(self, run: Run) -> Activity:
        activity = self.blank(np.array(list(run.tallies.values()), np.int64))
        for name, first in self.words.items():
            values = run.values[name]
            words = pack_words(values != 0).reshape(len(values), -1).T
            activity.bits[first : first + len(words), : len(values)] = words
            if self.graph.signals[name].trains:
                activity.sent[self.graph.index[name], : values.shape[1]] = values.sum(axis=(0, 2))
        return activity._replace(logits=run.logits, values=run.values)

    def active(self, activity: Activity, name: str) -> np.ndarray:
        """Ones and zeros as [steps, joints, channels]: for a population, its spikes."""
        steps, joints, channels = self.graph.signals[name].shape
        words = activity.bits[self.words[name] :][: joints * self.words_per_joint(name), :steps]
        by_joint = np.ascontiguousarray(words.T).view(np.uint8).reshape(steps, joints, -1)
        return np.unpackbits(by_joint, axis=-1, count=channels, bitorder="little")


def pack_words(flags: np.ndarray) -> np.ndarray:
    """[..., channels] -> uint32 [..., words]"""
    packed = np.packbits(flags, axis=-1, bitorder="little")
    words = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // WORD_BITS)), np.uint32)
    words.view(np.uint8)[..., : packed.shape[-1]] = packed
    return words
