"""Four networks of other people's kinds, with samples. Two have trained weights, and two random ones."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import nir
import numpy as np
import torch
from torch import Tensor, nn

_BRAILLE_DT = 1e-4
_RANDOM_RATE = 0.1  # of a random network's neurons, in each step


class Layer(nn.Module):
    """i = alpha i + synapses(x) + loop(its last spikes), and h = beta v + i. It fires if h > 1.

    With beta 1 it then subtracts the threshold, and otherwise it resets to zero.
    """

    def __init__(self, synapses: nn.Module, beta: float, alpha: float = 0, loop: nn.Linear | None = None):
        super().__init__()
        self.synapses, self.beta, self.alpha, self.loop = synapses, beta, alpha, loop

    def step(self, x: Tensor, state: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """From the synapses' result and (spikes, i, v), to the next three."""
        spikes, i, v = state
        x = x + self.loop(spikes) if self.loop else x
        i = self.alpha * i + x if self.alpha else x
        h = self.beta * v + i
        spikes = (h > 1).to(h.dtype)
        return spikes, i, h - spikes if self.beta == 1 else h * (1 - spikes)


Network = tuple[list[Layer], np.ndarray]  # and its samples, as counts of [samples, steps, *shape]


def braille(shared: Path) -> Network:
    """Only one recording is public, so the samples are that one, rolled in time."""
    folder = shared / "nir-cases/braille-bias-zero"
    nodes = nir.read(folder / "braille_noDelay_bias_zero.nir").nodes

    def layer(synapses: str, neurons: str, loop: nn.Linear | None = None) -> Layer:
        beta, alpha = (1 - _BRAILLE_DT / getattr(nodes[neurons], tau)[0] for tau in ("tau_mem", "tau_syn"))
        return Layer(_dense(nodes[synapses]), float(beta), float(alpha), loop)

    recording = np.load(folder / "input.npy")
    layers = [layer("fc1", "lif1.lif", _dense(nodes["lif1.w_rec"])), layer("fc2", "lif2")]
    return layers, np.stack([np.roll(recording, shift, axis=0) for shift in range(1024)])


def sinabs_cnn(shared: Path) -> Network:
    """As the NIR paper runs it in snnTorch, with one spike a step."""
    nodes = nir.read(shared / "nir-cases/sinabs-cnn/cnn_sinabs.nir").nodes
    pool = nn.AvgPool2d(2, divisor_override=1)
    synapses = (
        _conv(nodes["0"]),
        _conv(nodes["2"]),
        nn.Sequential(pool, _conv(nodes["5"])),
        nn.Sequential(pool, nn.Flatten(), _dense(nodes["9"])),
        _dense(nodes["11"]),
    )
    return [Layer(own, 1) for own in synapses], np.load(shared / "data/n-mnist/test-30-steps.npz")["x"]


def recurrent(_: Path) -> Network:
    """700-512-512-20 over 250 steps, as for spoken digits."""
    torch.manual_seed(0)
    sizes = (700, 512), (512, 512)
    layers = [Layer(nn.Linear(*size), 0.9, loop=nn.Linear(512, 512, bias=False)) for size in sizes]
    return _lively([*layers, Layer(nn.Linear(512, 20), 0.9)], _noise(0.03, 128, 250, 700))


def six_convolutions(_: Path) -> Network:
    """3x3 kernels on 32x32 over 10 steps, with a pool after every second."""
    torch.manual_seed(0)
    synapses: list[nn.Module] = []
    for number, sizes in enumerate(((2, 32), (32, 32), (32, 64), (64, 64), (64, 128), (128, 128))):
        pool = [nn.MaxPool2d(2)] * (number in (2, 4))
        synapses.append(nn.Sequential(*pool, nn.Conv2d(*sizes, 3, padding=1)))
    synapses.append(nn.Sequential(nn.MaxPool2d(2), nn.Flatten(), nn.Linear(128 * 4 * 4, 10)))
    return _lively([Layer(own, 0.9) for own in synapses], _noise(0.1, 32, 10, 2, 32, 32))


NETWORKS: dict[str, Callable[[Path], Network]] = {
    make.__name__: make for make in (braille, recurrent, sinabs_cnn, six_convolutions)
}


def _noise(rate: float, *shape: int) -> np.ndarray:
    return (np.random.default_rng(0).random(shape, np.float32) < rate).astype(np.uint8)


@torch.no_grad()
def _lively(layers: list[Layer], samples: np.ndarray) -> Network:
    """Scales each layer's weights until it fires as often as a trained one might."""
    x = torch.from_numpy(samples[0]).float()
    for layer in layers:
        for _ in range(6):
            currents = layer.synapses(x)
            states = [(currents[0] * 0,) * 3]
            for current in currents:
                states.append(layer.step(current, states[-1]))  # type: ignore[arg-type]
            spikes = torch.stack([state[0] for state in states[1:]])
            for parameter in layer.synapses.parameters():
                parameter.mul_((_RANDOM_RATE / spikes.mean().clamp(min=0.02)) ** 0.7)
        x = spikes
    return layers, samples


def _dense(node: Any) -> nn.Linear:
    return _filled(nn.Linear(*node.weight.shape[::-1]), node)


def _conv(node: Any) -> nn.Conv2d:
    outputs, inputs, size, _ = node.weight.shape
    return _filled(nn.Conv2d(inputs, outputs, size, int(node.stride[0]), int(node.padding[0])), node)


def _filled(module: Any, node: Any) -> Any:
    module.weight.data = torch.tensor(node.weight)
    module.bias = nn.Parameter(torch.tensor(node.bias)) if node.bias.any() else None
    return module
