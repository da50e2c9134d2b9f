"""One epoch of optimisation."""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from torch.optim import SGD, AdamW, Optimizer

from signal_sgn.errors import InputError
from signal_sgn.model.network import Network
from signal_sgn.train.chip_aware import forward_as_on_chip
from signal_sgn.train.data import TrainingData
from signal_sgn.train.recipe import Recipe


def make_optimiser(network: Network, recipe: Recipe) -> Optimizer:
    """Only convolutions and the classifier decay: not topologies, windows, gains or biases."""
    decayed, plain = [], []
    for name, parameter in network.named_parameters():
        (decayed if name.endswith("weight") and parameter.ndim > 1 else plain).append(parameter)
    groups = [{"params": decayed, "weight_decay": recipe.weight_decay}, {"params": plain, "weight_decay": 0}]
    if recipe.optimiser == "sgd":
        return SGD(groups, recipe.learning_rate, momentum=0.9, nesterov=True)
    return AdamW(groups, recipe.learning_rate, fused=True)


def train_epoch(
    network: Network,
    optimiser: Optimizer,
    data: TrainingData,
    recipe: Recipe,
    epoch: int,
    after_batch: Callable[[], object],
) -> dict[str, float]:
    """Returns the mean loss, and the accuracy on the augmented clips."""
    for_chip = epoch >= recipe.float_epochs
    network.train(not for_chip)
    device = network.beta.device
    # Dropout is seeded by the epoch too, so a resumed run needs no generator's state.
    torch.manual_seed(int(np.random.SeedSequence([recipe.seed, epoch]).generate_state(1)[0]))
    total_loss = right = 0.0
    for index, batch in enumerate(data.batches(recipe, epoch)):
        clips, labels = (torch.from_numpy(array).to(device) for array in batch)
        for group in optimiser.param_groups:
            group["lr"] = recipe.rate_at(epoch + (index + 0.5) / data.batch_count(recipe))
        logits = forward_as_on_chip(network, clips) if for_chip else network(clips)
        main, auxiliary = (cross_entropy(z, labels, label_smoothing=recipe.label_smoothing) for z in logits)
        loss = main + recipe.auxiliary_weight * auxiliary
        optimiser.zero_grad()
        loss.backward()
        if not torch.nn.utils.clip_grad_norm_(network.parameters(), recipe.clip_norm).isfinite():
            raise InputError(f"training diverged in epoch {epoch + 1}; lower the learning rate")
        optimiser.step()
        total_loss += loss.item() * len(labels)
        right += (logits.main.argmax(dim=1) == labels).sum().item()
        after_batch()
    return {"loss": total_loss / len(data.train), "train_accuracy": right / len(data.train)}
