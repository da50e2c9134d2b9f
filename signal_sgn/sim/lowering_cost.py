"""What rounding a float model to the chip's integers changes."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from signal_sgn.deploy.deployment import Deployment, runnable
from signal_sgn.parallel import ordered_map
from signal_sgn.predictions import Prediction
from signal_sgn.sim.engine import mean_logits
from signal_sgn.sim.runner import Runner
from signal_sgn.skeletons.sources import ClipSource
from signal_sgn.skeletons.task import Task


@dataclass
class LoweringCost:
    float_predictions: list[Prediction] = field(default_factory=list)
    cells: int = 0
    changed_cells: int = 0


def measure_lowering(
    deployment: Deployment, task: Task, clips: Iterable[ClipSource], threads: int = 1
) -> LoweringCost:
    graph = deployment.graph
    in_float, lowered = Runner(runnable(deployment.source, "float", deployment.order)), Runner(graph)

    def compare(source: ClipSource) -> tuple[Prediction, int]:
        clip = task.load(source)
        before, after = (runner.run_persons(task.resample(clip)) for runner in (in_float, lowered))
        changed = sum(
            int(np.count_nonzero(in_float.spikes(before, name) != lowered.spikes(after, name)))
            for name in graph.populations
        )
        return Prediction.of(clip, mean_logits(before)), changed

    cost = LoweringCost()
    for prediction, changed_cells in ordered_map(compare, clips, threads):
        cost.float_predictions.append(prediction)
        cost.cells += task.persons * sum(graph.signals[name].cells for name in graph.populations)
        cost.changed_cells += changed_cells
    return cost
