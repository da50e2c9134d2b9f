"""The forward pass of a quantisation-aware step.

The network is exported and lowered afresh, by the passes that deploy it, and run in integers. Those spikes
and membranes are then imposed on the float network, which supplies only the gradient: a straight-through
estimate, taken at exactly the activity that the chip would have.
"""

from torch import Tensor, nn

from signal_sgn.deploy.deployment import runnable
from signal_sgn.export.network import to_graph
from signal_sgn.model.classifier import Classifier, Logits
from signal_sgn.model.neuron import Activity
from signal_sgn.train.integer import run_lowered


def forward_as_on_chip(network: Classifier, clips: Tensor, wrapper: nn.Module | None = None) -> Logits:
    """The network must be in eval mode: the chip's batch norm is folded, and so fixed.

    `wrapper` is the network as DistributedDataParallel holds it.
    """
    populations = network.populations()

    def impose(name: str, activity: Activity) -> None:
        populations[name].imposed = activity

    try:
        exact = run_lowered(runnable(to_graph(network), "loihi"), clips, impose)
        logits = (wrapper or network)(clips)
    finally:
        for population in populations.values():
            population.imposed = None
    return logits._replace(main=exact.to(logits.main.dtype) + (logits.main - logits.main.detach()))
