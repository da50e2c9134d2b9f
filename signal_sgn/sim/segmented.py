"""Runs a model with its chip segments in another program, and the host's operations here."""

from collections.abc import Callable
from pathlib import Path

import nir
import numpy as np

from signal_sgn.deploy.segments import MODEL_FILE, Segment, cut
from signal_sgn.graph import ops
from signal_sgn.graph.nir_file import read_model
from signal_sgn.sim.operations import prepare
from signal_sgn.sim.verify import Trace
from signal_sgn.skeletons.sources import ClipSource

# From float32 [steps, *the graph's input shape] to its spikes in each step, starting from rest.
Runner = Callable[[np.ndarray], np.ndarray]


class SegmentedModel:
    """`folder` comes from `sgn-export --to nir --segments`, and `load` makes a runner of each segment."""

    def __init__(self, folder: Path | str, load: Callable[[nir.NIRGraph], Runner]) -> None:
        model = read_model(Path(folder) / MODEL_FILE)
        self.task, self.graph = model.task, model.graph
        self._segments = {
            segment.populations[-1]: (segment, load(nir.read(Path(folder) / segment.file(self.graph))))
            for segment in cut(self.graph)
        }
        # Adding spike trains needs no weights, so it is done here, between segments.
        between = (node for node in self.graph if not node.on_chip or isinstance(node.op, ops.Sum))
        self._operations = {node.name: prepare(self.graph, node) for node in between}

    def run(self, source: ClipSource) -> Trace:
        """The logits, and the spikes that leave each segment."""
        clip = self.task.resample(self.task.load(source))
        persons = [self._run_person(clip[:, person]) for person in range(self.task.persons)]
        spikes = {name: np.stack([values[name] for values in persons], axis=1) for name in self._segments}
        logits = np.mean([values[self.graph.nodes[-1].name].ravel() for values in persons], axis=0)
        return Trace(source.name, clip, logits, spikes)

    def _run_person(self, clip: np.ndarray) -> dict[str, np.ndarray]:
        values: dict[str, np.ndarray] = {}
        for node in self.graph:
            if node.name in self._segments:
                values[node.name] = _run_segment(*self._segments[node.name], values)
            elif node.name in self._operations:
                values[node.name], _ = self._operations[node.name](
                    *([values[n] for n in node.inputs] or [clip])
                )
        return values


def _run_segment(segment: Segment, runner: Runner, values: dict[str, np.ndarray]) -> np.ndarray:
    x = np.concatenate([values[name] for name in segment.inputs], axis=-1).mT.astype(np.float32, order="C")
    steps, _, joints = x.shape
    spikes = runner(x.reshape(steps, -1) if segment.is_flat else x[..., None])
    return np.asarray(spikes).reshape(steps, -1, joints).mT.astype(np.uint8, order="C")
