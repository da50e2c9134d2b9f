"""A list of layers as each peer runs it. All take [samples, steps, *shape], and give the last spikes so."""

import copy
import io
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import snntorch
import torch
from torch import Tensor, nn

from benchmarks.networks import Layer

Peer = Callable[[np.ndarray], np.ndarray]
_MOST_UNROLLED = 16  # steps that are compiled as one


class InSnnTorch(nn.Module):
    """Step by step, as snnTorch's tutorials write it. This is also what the simulator is given."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.cells = nn.ModuleList(
            snntorch.Synaptic(layer.alpha, layer.beta, reset_mechanism="zero", reset_delay=False)
            if layer.alpha
            else snntorch.Leaky(layer.beta, reset_mechanism="subtract" if layer.beta == 1 else "zero")
            for layer in layers
        )

    def forward(self, samples: Tensor) -> Tensor:
        parts: list[Any] = list(zip(self.layers, self.cells, strict=True))
        for _, cell in parts:
            cell.reset_mem()
        last = [
            samples.new_zeros(len(samples), layer.loop.in_features if layer.loop else 0) for layer, _ in parts
        ]
        outputs = []
        for x in samples.unbind(1):
            for number, (layer, cell) in enumerate(parts):
                x = layer.synapses(x)
                x = last[number] = cell(x + layer.loop(last[number]) if layer.loop else x)[0]
            outputs.append(x)
        return torch.stack(outputs, dim=1)


def in_snntorch(layers: Sequence[Layer]) -> Peer:
    return partial(_on_arrays, InSnnTorch(_channels_last(layers)))


def in_compiled_torch(layers: Sequence[Layer]) -> Peer:
    """Each layer's synapses take all steps at once, and its neurons' loop goes to torch.compile."""

    def some_steps(layer: Layer, currents: Tensor, state: Sequence[Tensor]) -> tuple[Tensor, Any]:
        spikes = []
        for current in currents.unbind():
            state = layer.step(current, state)
            spikes.append(state[0])
        return torch.stack(spikes), state

    def fire(layer: Layer, currents: Tensor) -> Tensor:
        size = max(n for n in range(1, _MOST_UNROLLED + 1) if len(currents) % n == 0)
        flat = currents if layer.loop else currents.flatten(1)
        state, parts = [torch.zeros_like(flat[0]) for _ in range(3)], []
        for some in flat.split(size):
            spikes, state = compiled(layer, some, state)
            parts.append(spikes)
        return (torch.cat(parts) if len(parts) > 1 else parts[0]).view(currents.shape)

    torch.compiler.reset()
    compiled = torch.compile(some_steps, dynamic=True, fullgraph=True)
    return _layer_by_layer(layers, fire)


def in_spikingjelly(layers: Sequence[Layer]) -> Peer:
    """Its multi-step neurons. It has none with a current or a loop, so those take single steps."""
    from spikingjelly.activation_based.neuron import IFNode, LIFNode

    def fire(layer: Layer, currents: Tensor) -> Tensor:
        node = IFNode(v_reset=None) if layer.beta == 1 else LIFNode(1 / (1 - layer.beta), decay_input=False)
        node.eval()
        if not (layer.alpha or layer.loop):
            return node.multi_step_forward(currents)
        i, spikes = currents[0] * 0, [currents[0] * 0]
        for x in currents:
            x = x + layer.loop(spikes[-1]) if layer.loop else x
            spikes.append(node(i := layer.alpha * i + x if layer.alpha else x))
        return torch.stack(spikes[1:])

    return _layer_by_layer(layers, fire)


class _Step(nn.Module):
    def __init__(self, layers: Sequence[Layer]) -> None:
        super().__init__()
        self.layers: Any = nn.ModuleList(layers)

    def forward(self, x: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        later: list[Tensor] = []
        for number, layer in enumerate(self.layers):
            current = layer.synapses(later[-3] if later else x)
            later += layer.step(current, state[3 * number : 3 * number + 3] or (current * 0,) * 3)
        return tuple(later)


def in_onnxruntime(layers: Sequence[Layer], frame: np.ndarray) -> Peer:
    """One step from torch's own exporter, so that a convolution is ONNX Runtime's own."""
    step, example = copy.deepcopy(_Step(layers)), torch.from_numpy(frame[None]).float()
    for module in step.modules():
        if isinstance(module, nn.Sequential) and getattr(module[0], "divisor_override", None):
            module[-1].get_parameter("weight").data *= 4  # the exporter writes a 2x2 sum as a mean
    rest = step(example)
    names = ["x", *(f"state{n}" for n in range(len(rest)))]
    axes = {name: {0: "batch"} for name in names}
    with warnings.catch_warnings(action="ignore"):
        file: Any = io.BytesIO()
        torch.onnx.export(step, (example, *rest), file, input_names=names, dynamic_axes=axes, dynamo=False)
    session = onnx_session(file.getvalue())
    read = [names.index(port.name) for port in session.get_inputs()]

    def run(samples: np.ndarray) -> np.ndarray:
        state, outputs = [np.zeros((len(samples), *x.shape[1:]), np.float32) for x in rest], []
        for x in samples.swapaxes(0, 1):
            given = x.astype(np.float32), *state
            state = session.run(None, {names[n]: given[n] for n in read})
            outputs.append(state[-3])
        return np.stack(outputs, axis=1)

    return run


def onnx_session(model: Any) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options)


def _layer_by_layer(layers: Sequence[Layer], fire: Callable[[Layer, Tensor], Tensor]) -> Peer:
    layers = _channels_last(layers)

    def run(samples: Tensor) -> Tensor:
        x = samples.transpose(0, 1).flatten(0, 1)
        x = x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x
        for layer in layers:
            currents = layer.synapses(x).movedim(1, -1).contiguous().unflatten(0, (-1, len(samples)))
            x = fire(layer, currents).flatten(0, 1).movedim(-1, 1)
        return x.unflatten(0, (-1, len(samples))).transpose(0, 1)

    return partial(_on_arrays, run)


def _channels_last(layers: Sequence[Layer]) -> list[Layer]:
    return [copy.deepcopy(layer).to(memory_format=torch.channels_last) for layer in layers]  # type: ignore[call-overload]


@torch.no_grad()
def _on_arrays(run: Callable[[Tensor], Tensor], samples: np.ndarray) -> np.ndarray:
    return run(torch.from_numpy(samples).float()).numpy()
