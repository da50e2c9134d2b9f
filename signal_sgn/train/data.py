"""A data set made ready for training: its task, its validation split and its batches."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from signal_sgn.errors import InputError, blaming
from signal_sgn.skeletons.layouts import LAYOUT_BY_JOINT_COUNT
from signal_sgn.skeletons.sources import ClipSource, Dataset
from signal_sgn.skeletons.task import Task
from signal_sgn.train.recipe import Recipe


@dataclass(frozen=True)
class TrainingData:
    task: Task
    train: Sequence[ClipSource]
    validation: Sequence[ClipSource]
    test: Sequence[ClipSource]
    fingerprint: str  # of the clips that are trained and validated on
    digests: np.ndarray  # of each of them
    overlap: dict[str, str]  # each test or validation clip that equals a training clip, and that clip
    notes: tuple[str, ...]

    def batches(self, recipe: Recipe, epoch: int) -> list[np.ndarray]:
        order = np.random.default_rng([recipe.seed, epoch]).permutation(len(self.train))
        return np.array_split(order, math.ceil(len(order) / recipe.batch_size))

    def draw(self, indices: np.ndarray, recipe: Recipe, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """Augmented clips and their labels. A view follows from the seed, the epoch and the clip alone."""
        clips = [self.task.load(self.train[index]) for index in indices]
        views = [
            recipe.augmentation.draw(
                clip.xyz, self.task, np.random.default_rng([recipe.seed, epoch, 1 + index])
            )
            for clip, index in zip(clips, indices, strict=True)
        ]
        return np.stack(views), np.array([clip.label for clip in clips])


def infer_task(dataset: Dataset, frames: int) -> Task:
    persons, classes, joints = dataset.persons, 0, 0
    for clip in (source.read() for source in _training_clips(dataset)):
        persons, classes = max(persons, clip.xyz.shape[1]), max(classes, 1 + (clip.label or 0))
        joints = joints or clip.xyz.shape[2]
    layout = dataset.layout or LAYOUT_BY_JOINT_COUNT.get(joints)
    if layout is None:
        known = " or ".join(map(str, LAYOUT_BY_JOINT_COUNT))
        raise InputError(f"{dataset.train[0].location}: has {joints} joints; the known layouts have {known}")
    names = dataset.class_names or tuple(f"class {number + 1}" for number in range(max(classes, 2)))
    with blaming(dataset.description):
        return Task(
            layout=layout, class_names=names, persons=persons, frames=frames, protocol=dataset.protocol
        )


def split(dataset: Dataset, task: Task, recipe: Recipe) -> TrainingData:
    """Checks every clip now, so that a bad one cannot end a long run."""
    is_held_out = _validation_rule(dataset, recipe)
    fingerprint, digests = hashlib.sha256(), []
    for source in _training_clips(dataset):
        clip = task.load(source)
        if clip.label is None:
            raise InputError(f"{source.location}: has no label, which training needs")
        digests.append(clip.digest)
        fingerprint.update(f"{clip.name.lower()} {clip.label} {digests[-1]}\n".encode(errors="replace"))
    train = [source for source in dataset.train if not is_held_out(source)]
    if not train:
        raise InputError(f"{dataset.description}: every clip is held out for validation")
    validation = [source for source in dataset.train if is_held_out(source)]
    known = dict(zip(digests, dataset.train, strict=True))
    trained = {digest: s for digest, s in zip(digests, dataset.train, strict=True) if not is_held_out(s)}
    overlap = {
        source.name: twin.name
        for sources, twins in ((dataset.test, known), (validation, trained))
        for source in sources
        if (twin := twins.get(task.load(source).digest))
    }
    seen = np.unique(np.array(digests, np.int64))
    return TrainingData(
        task, train, validation, dataset.test, fingerprint.hexdigest(), seen, overlap, dataset.notes
    )


def _validation_rule(dataset: Dataset, recipe: Recipe) -> Callable[[ClipSource], bool]:
    if recipe.validation_view is not None:
        if all(source.view != recipe.validation_view for source in dataset.train):
            raise InputError(f"{dataset.description}: has no training clips of view {recipe.validation_view}")
        return lambda source: source.view == recipe.validation_view
    subjects = sorted({source.subject for source in dataset.train if source.subject is not None})
    held_out = recipe.validation_subjects
    if held_out is None:
        held_out = tuple(subjects[-math.ceil(len(subjects) / 10) :]) if len(subjects) > 1 else ()
    if unknown := set(held_out) - set(subjects):
        raise InputError(f"{dataset.description}: has no training clips of subject {min(unknown)}")
    return lambda source: source.subject in held_out


def _training_clips(dataset: Dataset) -> Sequence[ClipSource]:
    if not dataset.train:
        raise InputError(f"{dataset.description}: has only test clips, and none to train on")
    return dataset.train
