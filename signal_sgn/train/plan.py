"""From what a user asks for to the start of a run: a new one, one to fine-tune, or one to resume."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from signal_sgn.errors import InputError, blaming
from signal_sgn.files import check_writable
from signal_sgn.model import checkpoint
from signal_sgn.model.checkpoint import Checkpoint
from signal_sgn.model.config import PRESETS
from signal_sgn.skeletons.datasets import in_memory, open_dataset
from signal_sgn.train.data import TrainingData, infer_task, split
from signal_sgn.train.recipe import RECIPES, Recipe, default_chip_epochs
from signal_sgn.train.run import Progress, RunFiles, new_network, progress_of

DEFAULT_PRESET = "edge"
DEFAULT_FRAMES = 16

Plan = tuple[Checkpoint, Progress, TrainingData]


@dataclass(frozen=True)
class Request:
    """Only what was asked for. The rest comes from the preset, or from the checkpoint that is continued."""

    data: Path
    preset: str | None = None
    frames: int | None = None
    quantise: str | None = None
    recipe: dict[str, Any] = field(default_factory=dict)


def plan(request: Request, files: RunFiles, resume: bool) -> Plan:
    parent = checkpoint.locate(request.quantise) if request.quantise else None
    for path in (files.out, files.unfinished, files.metrics):
        check_writable(path, request.data, parent)
    if files.unfinished.exists() and not resume:
        raise InputError(f"{files.unfinished}: an interrupted run; add --resume, or delete it to start again")
    if resume and (saved := next((path for path in (files.unfinished, files.out) if path.exists()), None)):
        return _resumed(request, saved)
    return _fine_tuned(request, parent) if parent else _new(request)


def _new(request: Request) -> Plan:
    preset, changes = request.preset or DEFAULT_PRESET, dict(request.recipe)
    if "epochs" in changes:
        changes.setdefault("chip_epochs", default_chip_epochs(changes["epochs"]))
    recipe = _changed(RECIPES[preset], changes)
    if not recipe.float_epochs:
        raise InputError("a new network needs at least one epoch before the chip's; see --quantise")
    dataset = in_memory(open_dataset(request.data))
    data = split(dataset, infer_task(dataset, request.frames or DEFAULT_FRAMES), recipe)
    start = Checkpoint(new_network(PRESETS[preset], data.task, recipe.seed))
    return start, Progress(recipe=recipe, data_sha256=data.fingerprint), data


def _fine_tuned(request: Request, path: Path) -> Plan:
    parent = checkpoint.load(path)
    _check_same_network(request, parent, path)
    recipe = progress_of(parent, path).recipe if parent.training else RECIPES[DEFAULT_PRESET]
    asked = request.recipe
    epochs = asked.get("epochs") or asked.get("chip_epochs") or max(default_chip_epochs(recipe.epochs), 1)
    if asked.get("chip_epochs", epochs) != epochs:
        raise InputError("with --quantise every epoch is a chip epoch; give --epochs alone")
    recipe = _changed(recipe, asked | {"epochs": epochs, "chip_epochs": epochs})
    data = split(in_memory(open_dataset(request.data)), parent.network.task, recipe)
    return Checkpoint(parent.network), Progress(recipe=recipe, data_sha256=data.fingerprint), data


def _resumed(request: Request, path: Path) -> Plan:
    saved = checkpoint.load(path)
    _check_same_network(request, saved, path)
    progress = progress_of(saved, path)
    for key, value in request.recipe.items():
        if (stored := getattr(progress.recipe, key)) != value:
            raise InputError(f"{path}: that run has {key} {stored}, not {value}, and resumes unchanged")
    data = split(in_memory(open_dataset(request.data)), saved.network.task, progress.recipe)
    if data.fingerprint != progress.data_sha256:
        raise InputError(f"{path}: that run trained on other clips than those in {request.data}")
    return saved, progress, data


def _check_same_network(request: Request, saved: Checkpoint, path: Path) -> None:
    network = saved.network
    if request.preset and PRESETS[request.preset] != network.config:
        raise InputError(f"{path}: its network is not the {request.preset} preset")
    if request.frames and request.frames != network.task.frames:
        raise InputError(f"{path}: its network reads {network.task.frames} frames, not {request.frames}")


def _changed(recipe: Recipe, changes: dict[str, Any]) -> Recipe:
    with blaming("the recipe"):
        return recipe.changed(**changes)
