"""Fits a data set to a trained model: its classes, its joints, and the clips that are fair to score."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from signal_sgn.errors import InputError
from signal_sgn.skeletons.clips import Clip
from signal_sgn.skeletons.layouts import plain_name
from signal_sgn.skeletons.sources import Dataset, listed
from signal_sgn.skeletons.task import Task


def labels_in(task: Task, dataset: Dataset) -> list[int | None]:
    """The model's number for each of the data set's classes."""
    known = {plain_name(name): label for label, name in enumerate(task.class_names)}
    return [known.get(plain_name(name)) for name in dataset.class_names or ()]


def has_layout_of(task: Task, dataset: Dataset) -> bool:
    """The same joints in any order, or the same bones under any names."""
    ours, theirs = task.layout, dataset.layout or task.layout
    return ours.order_of(theirs.joint_names) is not None or ours.bones == theirs.bones


def matched(dataset: Dataset, task: Task) -> Dataset:
    """With the model's class numbers, whichever classes the data has."""
    if dataset.layout and not has_layout_of(task, dataset):
        raise InputError(
            f"{dataset.description}: has {dataset.layout.joints} joints in a layout that is not the model's "
            f"({task.layout.name}, {task.layout.joints} joints); train or fine-tune a model on it"
        )
    names, labels = dataset.class_names or (), labels_in(task, dataset)
    if labels == list(range(len(labels))):
        return dataset
    unknown = [name for name, label in zip(names, labels, strict=True) if label is None]
    if unknown and len(unknown) < len(names):
        raise InputError(
            f"{dataset.description}: the model has no class {unknown[0]!r}; "
            f"it knows {', '.join(task.class_names):.400}"
        )

    def relabel(clip: Clip) -> Clip:
        is_known = clip.label is not None and clip.label < len(labels)
        return replace(clip, label=labels[clip.label or 0]) if is_known else clip

    note = f"Its classes ({listed(names)}) are none of the model's classes, so the clips have no labels"
    return replace(dataset.changing(relabel), notes=dataset.notes + (note,) * bool(unknown))


def without_trained_subjects(dataset: Dataset, task: Task, trained_on: Sequence[np.ndarray]) -> Dataset:
    """Data with no split of its own is scored on the subjects that no model was trained or validated on."""
    firsts = {source.subject: source for source in reversed(dataset.train) if source.subject is not None}
    if dataset.test or len(firsts) < 2:
        return dataset
    digests = np.concatenate(trained_on)
    seen = {subject for subject, source in firsts.items() if task.load(source).digest in digests}
    if not seen or not (test := tuple(source for source in dataset.train if source.subject not in seen)):
        return dataset
    note = (
        f"Scored on the held-out subjects ({listed(sorted(set(firsts) - seen), 10)}); "
        f"the other {len(dataset.train) - len(test):,} clips are of subjects seen in training"
    )
    return replace(dataset, test=test, notes=(*dataset.notes, note))
