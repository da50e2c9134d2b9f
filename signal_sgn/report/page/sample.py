"""The one clip that the page plays, and its spike raster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from signal_sgn.deploy.deployment import Deployment
from signal_sgn.graph.graph import Graph
from signal_sgn.report.drawing import CHIP, FAINT, front_view, shortened
from signal_sgn.report.modules import module_of
from signal_sgn.report.results import Json
from signal_sgn.sim.runner import Runner
from signal_sgn.skeletons.sources import ClipSource
from signal_sgn.skeletons.task import Task

RASTER_SPAN = (0.25, 0.99)  # the plot's left and right edges as shares of the image, for the page's cursor
_ROWS = 220


@dataclass(frozen=True)
class Sample:
    name: str
    spikes: Mapping[str, np.ndarray]  # [steps, ...] for each population
    clip: Json | None = None  # its entry in the report
    player: Json = field(default_factory=dict)


def of_clips(document: Json, deployment: Deployment, task: Task, sources: Sequence[ClipSource]) -> Sample:
    """The clip of median energy. Of an ensemble, the spikes are the first model's."""
    middle = np.argsort([clip["energy_mj"]["counted"] for clip in document["clips"]], kind="stable")[
        len(sources) // 2
    ]
    clip, runner = task.resample(task.load(sources[middle])), Runner(deployment.graph)
    activity = runner.run(clip[:, 0])
    spikes = {name: runner.layout.active(activity, name) for name in deployment.graph.populations}
    player = {"poses": front_view(clip, task.up).round(3).tolist(), "parents": task.layout.parents}
    return Sample(sources[middle].name, spikes, document["clips"][middle], player)


def of_run(name: str, graph: Graph, values: Mapping[str, np.ndarray]) -> Sample:
    return Sample(name, {population: values[population] for population in graph.populations})


def raster(sample: Sample, document: Json) -> Figure | None:
    """The same number of neurons from each population, at even intervals."""
    if not sample.spikes:
        return None
    rows: list[np.ndarray] = []
    starts: dict[str, int] = {}
    for name, spikes in sample.spikes.items():
        by_neuron = spikes.reshape(len(spikes), -1).T
        starts.setdefault(module_of(document, name), len(rows))
        count = min(max(_ROWS // len(sample.spikes), 2), len(by_neuron))
        rows += list(by_neuron[np.linspace(0, len(by_neuron) - 1, count).astype(int)])
    figure = Figure(figsize=(6.4, 5))
    figure.set_layout_engine("none")
    axes = figure.add_axes((RASTER_SPAN[0], 0.09, RASTER_SPAN[1] - RASTER_SPAN[0], 0.9))
    extent = (0.5, len(rows[0]) + 0.5, len(rows), 0)
    axes.imshow(
        rows,
        ListedColormap(["white", CHIP]),
        vmin=0,
        vmax=1,
        aspect="auto",
        extent=extent,
        interpolation="none",
    )
    edges = np.array([*starts.values(), len(rows)])
    axes.hlines(edges[1:-1], *extent[:2], FAINT, linewidth=0.8)
    axes.set_yticks((edges[:-1] + edges[1:]) / 2, [shortened(name, 24) for name in starts], size=8)
    axes.set_xlabel("Step")
    return figure
