"""Which neurons a connection reaches, found from its weights without listing its synapses."""

import numpy as np

from signal_sgn.deploy.netlist import Connection
from signal_sgn.graph import ops
from signal_sgn.graph.signal import Signal


class Reach:
    """How many synapses each source of a connection has on a part of the target."""

    def __init__(self, connection: Connection, source: Signal) -> None:
        self.connection = connection
        self._shape = source.joints, source.channels
        self._present = connection.op.weight != 0
        if isinstance(connection.op, ops.Conv):
            self._running = np.pad(self._present[0].cumsum(axis=-1), ((0, 0), (0, 0), (1, 0)))
        elif isinstance(connection.op, ops.Sparse):
            order = np.argsort(connection.op.targets[self._present], kind="stable")
            self._sources, self._targets = (
                ends[self._present][order] for ends in (connection.op.sources, connection.op.targets)
            )

    def fan_in(self, shape: tuple[int, ...]) -> np.ndarray:
        """The synapses of each target, as [joints, channels]."""
        op = self.connection.op
        if isinstance(op, ops.Sparse):
            return np.bincount(self._targets, minlength=op.width)[None]
        if isinstance(op, ops.Conv):
            taps = len(self._running)
            sources = np.arange(shape[0])[:, None] + np.arange(taps) - taps // 2
            return ((sources >= 0) & (sources < shape[0])) @ self._present[0].sum(axis=1)
        return np.broadcast_to(
            self._present.sum(axis=0) if isinstance(op, ops.JointMix) else self._present, shape
        )

    def into(self, joints: slice, channels: slice) -> np.ndarray:
        """[source joints, source channels]"""
        reach = np.zeros(self._shape, np.int64)
        if isinstance(self.connection.op, ops.Conv):
            by_tap = self._running[..., channels.stop] - self._running[..., channels.start]
            for tap, synapses in enumerate(by_tap):
                offset = tap - len(by_tap) // 2
                reach[max(joints.start + offset, 0) : max(joints.stop + offset, 0)] += synapses
        elif isinstance(self.connection.op, ops.Sparse):
            first, last = np.searchsorted(self._targets, (channels.start, channels.stop))
            reach[0] = np.bincount(self._sources[first:last], minlength=self._shape[1])
        elif isinstance(self.connection.op, ops.JointMix):
            reach[:, channels] = np.broadcast_to(self._present[:, joints].sum(axis=1), self._shape)[
                :, channels
            ]
        else:
            reach[joints, channels] = self._present[joints, channels]
        return reach
