"""A whole training step, optimiser included, against the same network with a peer's neurons."""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, cross_entropy

from benchmarks.plain import LAYERS, CompiledLoop, LeakyLoop, PlainNetwork
from benchmarks.subject import Subject
from benchmarks.timing import Contender, ratios, seconds_per_clip
from signal_sgn.errors import CheckFailed
from signal_sgn.train.optimisers import make_optimiser
from signal_sgn.train.run import progress_of


def race(subject: Subject, batches: tuple[int, ...], rounds: int, with_compiled: bool) -> dict[str, object]:
    clips = torch.from_numpy(subject.clips)
    labels = torch.tensor([source.read().label for source in subject.sources])
    fused = copy.deepcopy(subject.network).train()
    loops: dict[str, Any] = {"snntorch": LeakyLoop} | ({"compiled": CompiledLoop} if with_compiled else {})
    plain = {
        f"{name}, {layer}": PlainNetwork(fused, loops[name], layer) for name in loops for layer in LAYERS
    }
    _check(fused, [*plain.values()], clips[:: len(clips) // 4], labels[:: len(clips) // 4])

    # With no learning rate the work is the same, and the network stays the trained one.
    optimiser = make_optimiser(fused, progress_of(subject.saved, subject.path).recipe)
    for group in optimiser.param_groups:
        group["lr"] = 0

    def contenders(name: str, network: nn.Module) -> dict[str, Contender]:
        def step(batch: int) -> None:
            # A peer has as many weights, so it pays for the same optimiser's step, on the last gradients.
            network.zero_grad()
            _loss(
                network, clips[:: len(clips) // batch][:batch], labels[:: len(clips) // batch][:batch]
            ).backward()
            optimiser.step()

        return {f"{name}, batch {batch}": Contender(partial(step, batch), batch) for batch in batches}

    theirs = {
        key: value for layer, network in plain.items() for key, value in contenders(layer, network).items()
    }
    times = seconds_per_clip(contenders("fused", fused) | theirs, rounds)
    return ratios(times, "fused", {f"train_vs_{name}": name for name in loops})


def _loss(network: nn.Module, clips: Tensor, labels: Tensor) -> Tensor:
    logits = network(clips)
    return cross_entropy(logits.main, labels) + 0.03 * cross_entropy(logits.wavelet, labels)


def _check(fused: nn.Module, others: list[PlainNetwork], clips: Tensor, labels: Tensor) -> None:
    """Loosely, since one spike that flips by rounding changes many more. The tests hold each part tightly."""

    def outcome(network: nn.Module) -> tuple[Tensor, Tensor]:
        torch.manual_seed(0)
        loss = _loss(network, clips, labels)
        gains = [parameter for name, parameter in sorted(network.named_parameters()) if ".norm." in name]
        return loss.detach(), torch.cat(torch.autograd.grad(loss, gains))

    loss, gradient = outcome(fused)
    for their_loss, their_gradient in map(outcome, others):
        if not (
            abs(their_loss / loss - 1) < 0.1 and cosine_similarity(gradient, their_gradient, dim=0) > 0.9
        ):
            raise CheckFailed("the peer gives another loss or gradient than the fused network")
