"""A trained network as the start of one for other classes, or for another skeleton."""

from dataclasses import replace

from signal_sgn.model.classifier import Classifier
from signal_sgn.model.network import build_network
from signal_sgn.skeletons.selection import has_layout_of, labels_in
from signal_sgn.skeletons.sources import Dataset
from signal_sgn.skeletons.task import Task
from signal_sgn.train.data import infer_task

# Parameters with a value for each joint, which mean nothing in another layout even if their shapes fit.
_BY_JOINT = ("encoder.norm.", "joint_bias", "topologies", "window", "random_topology")


def task_for(parent: Task, dataset: Dataset) -> Task:
    """The parent's own task, if the data has its skeleton and just its classes."""
    joints = (dataset.train or dataset.test)[0].read().xyz.shape[2]
    if joints != parent.layout.joints or not has_layout_of(parent, dataset):
        return infer_task(dataset, parent.frames)
    if not dataset.class_names or set(labels_in(parent, dataset)) == set(range(len(parent.class_names))):
        return parent
    task = infer_task(replace(dataset, layout=parent.layout), parent.frames)
    return task.changed(up=parent.up, heights=parent.heights)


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
