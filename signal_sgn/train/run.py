"""A training run and its files. It saves after every epoch, and writes the checkpoint only at the end."""

import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from signal_sgn.errors import InputError, blaming
from signal_sgn.files import write_text
from signal_sgn.graph.graph import Arithmetic
from signal_sgn.model import checkpoint
from signal_sgn.model.checkpoint import Checkpoint
from signal_sgn.model.config import ModelConfig
from signal_sgn.model.network import Network
from signal_sgn.predictions import accuracy
from signal_sgn.record import Record
from signal_sgn.skeletons.task import Task
from signal_sgn.train.data import TrainingData
from signal_sgn.train.inference import Inference
from signal_sgn.train.loop import make_optimiser, train_epoch
from signal_sgn.train.recipe import Recipe


class Progress(Record):
    """A checkpoint's `training` entry."""

    recipe: Recipe
    data_sha256: str
    epochs: tuple[dict[str, Any], ...] = ()  # the metrics of each one that is done


@dataclass(frozen=True)
class RunFiles:
    out: Path

    @property
    def unfinished(self) -> Path:
        return self.out.with_name(f"{self.out.name}.resume")

    @property
    def metrics(self) -> Path:
        return self.out.with_name(f"{self.out.stem}.metrics.jsonl")


def progress_of(saved: Checkpoint, path: Path) -> Progress:
    with blaming(f"{path}: its training record"):
        return Progress.model_validate(saved.training)


def new_network(config: ModelConfig, task: Task, seed: int) -> Network:
    torch.manual_seed(seed)
    return Network(config, task)


def train(
    start: Checkpoint, progress: Progress, data: TrainingData, files: RunFiles, device: str = "cpu"
) -> Checkpoint:
    """Run the epochs of `progress.recipe` that are not yet done."""
    network, recipe = start.network.to(device), progress.recipe
    optimiser = make_optimiser(network, recipe)
    if start.optimiser:
        try:
            optimiser.load_state_dict(start.optimiser)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{files.unfinished}: its optimiser state is damaged") from error
    batches, first = data.batch_count(recipe), len(progress.epochs)
    arithmetic: Arithmetic = start.trained_in
    with tqdm(total=recipe.epochs * batches, initial=first * batches, unit="batch", disable=None) as bar:
        for epoch in range(first, recipe.epochs):
            began = time.monotonic()
            arithmetic = "loihi" if epoch >= recipe.float_epochs else "float"
            metrics: dict[str, Any] = {"epoch": epoch + 1, "arithmetic": arithmetic}
            metrics |= train_epoch(network, optimiser, data, recipe, epoch, bar.update)
            predictions = Inference(network, arithmetic, device).predict(data.validation)
            metrics |= {"validation_accuracy": accuracy(predictions), "seconds": time.monotonic() - began}
            progress = progress.changed(epochs=(*progress.epochs, metrics))
            state = Checkpoint(network, arithmetic, progress.model_dump(), optimiser.state_dict())
            checkpoint.save(state, files.unfinished)
            write_text(files.metrics, "".join(json.dumps(row) + "\n" for row in progress.epochs))
            bar.write(_epoch_line(progress))
            sys.stdout.flush()
    finished = Checkpoint(network.eval(), arithmetic, progress.model_dump())
    checkpoint.save(finished, files.out)
    files.unfinished.unlink(missing_ok=True)
    return finished


def _epoch_line(progress: Progress) -> str:
    recipe, last = progress.recipe, progress.epochs[-1]
    alike = [row["seconds"] for row in progress.epochs[-5:] if row["arithmetic"] == last["arithmetic"]]
    float_left = max(recipe.float_epochs - last["epoch"], 0)
    # An epoch for the chip runs two forward passes, and takes about twice as long.
    chip_left = (recipe.epochs - last["epoch"] - float_left) * (2 if last["arithmetic"] == "float" else 1)
    left = tqdm.format_interval((float_left + chip_left) * sum(alike) / len(alike))
    validation = last["validation_accuracy"]
    return (
        f"epoch {last['epoch']}/{recipe.epochs} ({last['arithmetic']})  loss {last['loss']:.3f}  "
        f"train {last['train_accuracy']:.1%}  "
        + ("" if validation is None else f"validation {validation:.1%}  ")
        + f"{left} left"
    )
