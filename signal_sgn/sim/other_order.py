"""The operations that a run would have taken in the order that was not deployed, from the same spikes.

A value that any spike reaches is taken to be non-zero, since it was never computed.
"""

from typing import Any

import numpy as np

from signal_sgn.deploy.deployment import Deployment
from signal_sgn.deploy.reorder import reorder
from signal_sgn.graph import ops
from signal_sgn.sim.activity import STEP_LANES, Activity, BitLayout
from signal_sgn.sim.census import Census, terms_of
from signal_sgn.sim.kernels import kernel
from signal_sgn.simd import item, load, splat, store

_AC, _MAC = 0, 1


class OtherOrder:
    def __init__(self, deployment: Deployment, layout: BitLayout) -> None:
        self._mixes_first = deployment.order == "spikes-first"
        other, index = (
            reorder(deployment.source, "paper" if self._mixes_first else "spikes-first"),
            layout.graph.index,
        )
        # Each pair has changed places, and the first of it now reads the spikes.
        firsts = [node for node in other if other.index[node.name] < index[node.name]]
        pairs = [(first, other.consumers[first.name][0]) for first in firsts]
        self._sources = [first.inputs[0] for first in firsts]
        self._readers, self._followers = (
            np.array([index[pair[n].name] for pair in pairs], int) for n in (0, 1)
        )
        self._present = [tuple(_present(node.op) for node in pair) for pair in pairs]
        if self._mixes_first and pairs:
            self._senders = np.array([index[name] for name in self._sources])
            self._fan_outs = np.array([mix.sum(axis=1) for mix, _ in self._present])
            self._plan_unions(layout)

    def count(self, activity: Activity) -> np.ndarray:
        """[nodes, (ac, mac)]"""
        counts = activity.tallies[:, :2].copy()
        counts[self._readers] = counts[self._followers] = 0
        if self._mixes_first and self._sources:
            counts[self._readers, _AC] = (activity.sent[self._senders] * self._fan_outs).sum(axis=1)
            counts[self._followers, _MAC] = self._census.take(_unite(activity.bits, *self._unions)).sum(
                axis=1
            )
            return counts
        for number, (conv, mix) in enumerate(self._present):
            spikes = activity.values[self._sources[number]]
            reached = np.count_nonzero(spikes @ conv.astype(np.float32), axis=(0, 2))
            counts[self._readers[number], _AC] = spikes.sum(axis=(0, 1), dtype=np.int64) @ conv.sum(axis=1)
            counts[self._followers[number], _MAC] = reached @ mix.sum(axis=1)
        return counts

    def _plan_unions(self, layout: BitLayout) -> None:
        """A mixed joint is active where any source is. Joints with the same sources count together."""
        unions: list[np.ndarray] = []
        questions = []
        for source, (mix, conv) in zip(self._sources, self._present, strict=True):
            patterns, repeats = np.unique(mix.T, axis=0, return_counts=True)
            questions.append(terms_of(np.outer(repeats, conv.sum(axis=1)), len(unions)))
            words = layout.words_per_joint(source)
            for pattern in patterns:
                unions += [
                    layout.words[source] + np.flatnonzero(pattern) * words + word for word in range(words)
                ]
        self._unions = np.concatenate(unions), np.cumsum([0, *map(len, unions)])
        self._census = Census.of(questions)


def _present(op: Any) -> np.ndarray:
    """Which synapses there are, as [from, to]."""
    return (op.weight[0, 0] if isinstance(op, ops.Conv) else op.weight[..., 0]) != 0


@kernel
def _unite(bits: np.ndarray, words: np.ndarray, starts: np.ndarray) -> np.ndarray:
    steps = bits.shape[1]
    united = np.empty((len(starts) - 1, steps), np.uint32)
    for union in range(len(united)):
        for step in range(0, steps, STEP_LANES):
            active = splat(np.uint32(0), STEP_LANES)
            for member in range(starts[union], starts[union + 1]):
                active = active | load(bits, item(words, member) * steps + step, STEP_LANES)
            store(united, union * steps + step, active)
    return united
