"""A trained network as the start of one for other classes, or for another skeleton."""

from signal_sgn.model.classifier import Classifier
from signal_sgn.model.network import build_network
from signal_sgn.skeletons.task import Task

# Parameters with a value for each joint, which mean nothing in another layout even if their shapes fit.
_BY_JOINT = ("encoder.norm.", "joint_bias", "topologies", "window", "random_topology")


def transferred(parent: Classifier, task: Task) -> Classifier:
    """The classifier starts afresh, and in another layout so does everything that knows the joints."""
    network = build_network(parent.config, task)
    fresh, renewed = network.state_dict(), ("classifier.", *_BY_JOINT * (task.layout != parent.task.layout))
    kept = {
        name: tensor
        for name, tensor in parent.state_dict().items()
        if tensor.shape == fresh[name].shape and not any(part in name for part in renewed)
    }
    network.load_state_dict(fresh | kept)
    return network
