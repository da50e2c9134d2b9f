"""Opens a graph that is not a skeleton model, together with the samples that it is to run on."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import nir
import numpy as np

from signal_sgn import samples
from signal_sgn.errors import InputError, blaming
from signal_sgn.export.graph_files import open_graph
from signal_sgn.export.nir import stated
from signal_sgn.export.nir.convert import Converted, convert, port_shapes
from signal_sgn.export.nir.libraries import Library, Reset
from signal_sgn.export.nir.tensors import as_signal
from signal_sgn.graph import ops
from signal_sgn.predictions import Prediction
from signal_sgn.samples.sample import MAX_COUNT
from signal_sgn.sim.simulation import Sample


@dataclass(frozen=True)
class Opened:
    stored: nir.NIRGraph
    known: stated.Stated
    converted: Converted
    given: samples.SampleSet | None
    files: list[Any]  # that the samples are read from

    def samples(self) -> Iterator[Sample]:
        """Each one's `about` is its Prediction, still without logits."""
        graph = self.converted.graph
        names = set(graph.named(ops.Input))
        for sample in self.given or ():
            inputs = {name: as_signal(x, x.shape[1:])[None] for name, x in sample.inputs.items()}
            steps = len(next(iter(sample.inputs.values())))
            for name in names - inputs.keys():
                inputs[name] = np.zeros((1, steps, *graph.signals[name].shape), np.uint8)
            yield Sample(inputs, Prediction(sample.name, sample.label, np.zeros(0), sample.digest))


def open_file(
    path: Path, library: Library | None, dt: float | None, reset: Reset | None, data: Any = None
) -> nir.NIRGraph:
    # The other libraries' neurons depend on the step that they were built with, which data cannot tell.
    follows_data = library in (None, "nir", "snntorch", "sinabs")
    return open_graph(path, library, dt or (samples.read_stated_dt(data) if follows_data else None), reset)


def with_samples(
    stored: nir.NIRGraph,
    source: object,
    *,
    data: Any = None,
    inputs: Any = None,
    limit: int | None = None,
    real_input: bool = False,
    input_peak: float | None = None,
) -> Opened:
    """`source` is blamed for the graph. Without samples, an input is spikes unless it is said to be real."""
    with blaming(source):
        (shapes, outputs), known = port_shapes(stored), stated.read(stored, stated.Stated)
        files = [data] if inputs is None else samples.input_paths(inputs, shapes)
        carries = {name: stated.read(stored.nodes[name], stated.StatedInput).carries for name in shapes}
    real = [name for name in shapes if real_input or carries[name] == "real"]
    kinds = {
        "real": real,
        "spikes": [name for name in shapes if carries[name] == "spikes" and not real_input],
    }
    given, counts = None, {name: 0 if name in real else MAX_COUNT for name in shapes}
    if inputs is not None:
        given = samples.one_sample(inputs, shapes, **kinds)
    elif data is not None:
        given = samples.open_samples(
            data, shapes, prod(next(iter(outputs.values()), ())), known.dt, limit, **kinds
        )
    counts = given.max_counts if given else counts
    with blaming(source):
        for name in (name for name in shapes if carries[name] == "spikes" and not counts[name]):
            if known.trained_in == "loihi":
                raise InputError(f"was trained in integers on spikes, and {name} is given real values")
        return Opened(stored, known, convert(stored, counts, input_peak), given, files)
