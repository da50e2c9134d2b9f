"""A whole training step, optimiser included, against the same network with snnTorch's own loop."""

import copy
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, cross_entropy

from benchmarks.plain import LAYERS, LeakyLoop, PlainNetwork
from benchmarks.subject import Subject
from benchmarks.timing import Contender, compare
from signal_sgn.errors import CheckFailed


def against_snntorch(subject: Subject, batches: tuple[int, ...], rounds: int) -> dict[str, object]:
    clips = torch.from_numpy(subject.clips)
    labels = torch.tensor([source.read().label for source in subject.sources])
    fused = copy.deepcopy(subject.network).train()
    plain = {layer: PlainNetwork(fused, LeakyLoop, layer) for layer in LAYERS}
    _check(fused, [*plain.values()], clips[:: len(clips) // 4], labels[:: len(clips) // 4])

    def contenders(name: str, network: nn.Module) -> dict[str, Contender]:
        # With no learning rate the work is the same, and the network stays the trained one.
        optimiser = torch.optim.AdamW(network.parameters(), lr=0, fused=True)

        def step(batch: int) -> None:
            optimiser.zero_grad()
            _loss(
                network, clips[:: len(clips) // batch][:batch], labels[:: len(clips) // batch][:batch]
            ).backward()
            optimiser.step()

        return {f"{name}, batch {batch}": Contender(partial(step, batch), batch) for batch in batches}

    theirs = {
        key: value for layer, network in plain.items() for key, value in contenders(layer, network).items()
    }
    return compare(contenders("fused", fused), theirs, rounds)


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
            raise CheckFailed("snnTorch's loop gives another loss or gradient than the fused network")
