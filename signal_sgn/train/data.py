"""A data set made ready for training: its task, its validation split and its batches."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from signal_sgn.errors import InputError, blaming
from signal_sgn.skeletons import layout_file, posture
from signal_sgn.skeletons.clips import Clip
from signal_sgn.skeletons.layouts import LAYOUT_BY_JOINT_COUNT
from signal_sgn.skeletons.sources import ClipSource, Dataset, listed, summarised
from signal_sgn.skeletons.task import Task
from signal_sgn.train.recipe import Recipe

_POSTURE_CLIPS = 2000
_FEWEST_TO_TEST = 4  # subjects


@dataclass(frozen=True)
class TrainingData:
    task: Task
    train: Sequence[ClipSource]
    validation: Sequence[ClipSource]
    test: Sequence[ClipSource]
    fingerprint: str  # of the clips that are trained and validated on
    digests: np.ndarray  # of each of them
    overlap: dict[str, str]  # by location, the test and validation clips that equal a training clip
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
    sources = _training_clips(dataset)
    first, persons, classes = sources[0].read(), dataset.persons, 0
    for clip in (source.read() for source in sources):
        persons, classes = max(persons, clip.xyz.shape[1]), max(classes, 1 + (clip.label or 0))
    layout = dataset.layout or LAYOUT_BY_JOINT_COUNT.get(first.xyz.shape[2])
    if layout is None:
        raise InputError(
            f"{sources[0].location}: has {first.xyz.shape[2]} joints, which is no known layout; put a "
            f'{layout_file.NAME} with "joint_names" and "parents" beside the class folders'
        )
    names = dataset.class_names or tuple(f"class {number + 1}" for number in range(max(classes, 2)))
    if len(names) < 2:
        raise InputError(f"{dataset.description}: has one class folder, and training needs at least two")
    with blaming(dataset.description):
        task = Task(
            layout=layout,
            class_names=names,
            persons=persons,
            frames=frames,
            protocol=dataset.protocol,
            up=first.up or "y",
        )
    sample = sources[:: math.ceil(len(sources) / _POSTURE_CLIPS)]
    poses = np.array([posture.mean_pose(task.load(source).xyz) for source in sample])
    up, heights = posture.learn(poses, layout.joint_names, first.up)
    return task.changed(up=up, heights=heights)


def split(dataset: Dataset, task: Task, recipe: Recipe) -> TrainingData:
    """Checks every clip now, so that a bad one cannot end a long run."""
    dataset = _with_test_subjects(dataset, recipe)
    is_held_out = _validation_rule(dataset, recipe)
    fingerprint, digests = hashlib.sha256(), []
    repairs: list[str] = []

    def checked(source: ClipSource) -> Clip:
        clip = task.load(source)
        repairs.extend(clip.notes)
        return clip

    for source in _training_clips(dataset):
        if (clip := checked(source)).label is None:
            raise InputError(f"{source.location}: has no label; training needs a folder for each class")
        digests.append(clip.digest)
        fingerprint.update(f"{clip.name.lower()} {clip.label} {digests[-1]}\n".encode(errors="replace"))
    train = [source for source in dataset.train if not is_held_out(source)]
    if not train:
        raise InputError(f"{dataset.description}: every clip is held out for validation")
    validation = [source for source in dataset.train if is_held_out(source)]
    known = dict(zip(digests, dataset.train, strict=True))
    trained = {digest: s for digest, s in zip(digests, dataset.train, strict=True) if not is_held_out(s)}
    overlap = {
        source.location: twin.name
        for sources, twins, load in ((dataset.test, known, checked), (validation, trained, task.load))
        for source in sources
        if (twin := twins.get(load(source).digest))
    }
    seen, notes = np.unique(np.array(digests, np.int64)), dataset.notes + summarised(repairs)
    return TrainingData(task, train, validation, dataset.test, fingerprint.hexdigest(), seen, overlap, notes)


def _with_test_subjects(dataset: Dataset, recipe: Recipe) -> Dataset:
    """Data with no split of its own keeps the last fifth of its subjects for the test."""
    subjects, chosen = _subjects(dataset), recipe.test_subjects
    if dataset.test and chosen:
        raise InputError(
            f"{dataset.description}: has a test split of its own, so it takes no --test-subjects"
        )
    if dataset.test or any(source.view for source in dataset.train):
        return dataset
    nameless = [source.name for source in dataset.train if source.subject is None]
    note = (
        f"{len(nameless):,} clip(s) name no subject, as s01 would, and are never held out: {listed(nameless)}"
    )
    if chosen is None:
        chosen = tuple(subjects[-math.ceil(len(subjects) / 5) :]) if len(subjects) >= _FEWEST_TO_TEST else ()
    _check_subjects(dataset, chosen)
    return replace(
        dataset,
        train=tuple(source for source in dataset.train if source.subject not in chosen),
        test=tuple(source for source in dataset.train if source.subject in chosen),
        notes=dataset.notes + (note,) * bool(nameless),
    )


def _subjects(dataset: Dataset) -> list[int]:
    return sorted({source.subject for source in dataset.train if source.subject is not None})


def _check_subjects(dataset: Dataset, chosen: Sequence[int]) -> None:
    if unknown := set(chosen) - set(_subjects(dataset)):
        raise InputError(f"{dataset.description}: has no training clips of subject {min(unknown)}")


def _validation_rule(dataset: Dataset, recipe: Recipe) -> Callable[[ClipSource], bool]:
    if recipe.validation_view is not None:
        if all(source.view != recipe.validation_view for source in dataset.train):
            raise InputError(f"{dataset.description}: has no training clips of view {recipe.validation_view}")
        return lambda source: source.view == recipe.validation_view
    subjects, held_out = _subjects(dataset), recipe.validation_subjects
    if held_out is None:
        held_out = tuple(subjects[-math.ceil(len(subjects) / 10) :]) if len(subjects) > 1 else ()
    _check_subjects(dataset, held_out)
    return lambda source: source.subject in held_out


def _training_clips(dataset: Dataset) -> Sequence[ClipSource]:
    if not dataset.train:
        raise InputError(f"{dataset.description}: has only test clips, and none to train on")
    return dataset.train
