"""The forward pass of a quantisation-aware step.

The network is exported and lowered afresh, by the passes that deploy it, and run in integers. Those spikes
and membranes are then imposed on the float network, which supplies only the gradient: a straight-through
estimate, taken at exactly the activity that the chip would have.
"""

from torch import Tensor

from signal_sgn.deploy.deployment import runnable
from signal_sgn.export.network import to_graph
from signal_sgn.model.network import Logits, Network
from signal_sgn.model.neuron import Activity
from signal_sgn.train.integer import run_lowered


def forward_as_on_chip(network: Network, clips: Tensor) -> Logits:
    """The network must be in eval mode: the chip's batch norm is folded, and so fixed."""
    populations = network.populations()

    def impose(name: str, activity: Activity) -> None:
        populations[name].imposed = activity

    try:
        exact = run_lowered(runnable(to_graph(network), "loihi"), clips, impose)
        logits = network(clips)
    finally:
        for population in populations.values():
            population.imposed = None
    return logits._replace(main=exact.to(logits.main.dtype) + (logits.main - logits.main.detach()))
