"""A data set made ready for training: its task, its validation split and its batches."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from signal_sgn.errors import InputError, blaming
from signal_sgn.skeletons.datasets import ClipSource, Dataset
from signal_sgn.skeletons.layouts import KINECT_V1, LAYOUT_BY_JOINT_COUNT
from signal_sgn.skeletons.task import Task
from signal_sgn.train.recipe import Recipe


@dataclass(frozen=True)
class TrainingData:
    task: Task
    train: Sequence[ClipSource]
    validation: Sequence[ClipSource]
    test: Sequence[ClipSource]
    fingerprint: str  # of the clips that are trained and validated on

    def batch_count(self, recipe: Recipe) -> int:
        return math.ceil(len(self.train) / recipe.batch_size)

    def batches(self, recipe: Recipe, epoch: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Augmented clips and their labels. They follow from the seed and the epoch alone."""
        rng = np.random.default_rng([recipe.seed, epoch])
        for indices in np.array_split(rng.permutation(len(self.train)), self.batch_count(recipe)):
            clips = [self.task.load(self.train[index]) for index in indices]
            views = [recipe.augmentation.draw(clip.xyz, self.task.frames, rng) for clip in clips]
            yield np.stack(views), np.array([clip.label for clip in clips])


def infer_task(dataset: Dataset, frames: int) -> Task:
    """Expects clips that are already in memory."""
    clips = [source.read() for source in _training_clips(dataset)]
    joints = clips[0].xyz.shape[2]
    layout = KINECT_V1 if dataset.class_names else LAYOUT_BY_JOINT_COUNT.get(joints)
    if layout is None:
        known = " or ".join(map(str, LAYOUT_BY_JOINT_COUNT))
        raise InputError(f"{dataset.train[0].location}: has {joints} joints; the known layouts have {known}")
    classes = 1 + max(clip.label or 0 for clip in clips)
    with blaming(dataset.description):
        return Task(
            layout=layout,
            class_names=dataset.class_names or tuple(f"class {n + 1}" for n in range(max(classes, 2))),
            persons=max(clip.xyz.shape[1] for clip in clips),
            frames=frames,
        )


def split(dataset: Dataset, task: Task, recipe: Recipe) -> TrainingData:
    """Checks every clip now, so that a bad one cannot end a long run."""
    digest = hashlib.sha256()
    for source in _training_clips(dataset):
        clip = task.load(source)
        if clip.label is None:
            raise InputError(f"{source.location}: has no label, which training needs")
        digest.update(f"{clip.name.lower()} {clip.label}".encode(errors="replace") + clip.xyz.tobytes())
    for source in dataset.test:
        task.load(source)
    subjects = sorted({source.subject for source in dataset.train if source.subject is not None})
    held_out = recipe.validation_subjects
    if held_out is None:
        held_out = tuple(subjects[-math.ceil(len(subjects) / 10) :]) if len(subjects) > 1 else ()
    if unknown := set(held_out) - set(subjects):
        raise InputError(f"{dataset.description}: has no training clips of subject {min(unknown)}")
    train = [source for source in dataset.train if source.subject not in held_out]
    if not train:
        raise InputError(f"{dataset.description}: every subject is held out for validation")
    validation = [source for source in dataset.train if source.subject in held_out]
    return TrainingData(task, train, validation, dataset.test, digest.hexdigest())


def _training_clips(dataset: Dataset) -> Sequence[ClipSource]:
    if not dataset.train:
        raise InputError(f"{dataset.description}: has only test clips (view 3), and none to train on")
    return dataset.train
