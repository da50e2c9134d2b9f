"""Folds batch norm into the layers that carry it, and adds them to a graph."""

import numpy as np
from torch import Tensor, nn

from signal_sgn.graph import ops
from signal_sgn.graph.builder import Builder
from signal_sgn.model.layers import Projection, SpikingLayer
from signal_sgn.model.neuron import Population


def array(tensor: Tensor) -> np.ndarray:
    """In float64, so that folding moves no membrane across its threshold."""
    return tensor.detach().cpu().double().numpy().copy()


def norm_terms(norm: nn.BatchNorm1d | nn.BatchNorm2d) -> tuple[np.ndarray, np.ndarray]:
    """A trained batch norm as y = gain x + offset."""
    assert norm.running_var is not None and norm.running_mean is not None
    gain = array(norm.weight) / np.sqrt(array(norm.running_var) + norm.eps)
    return gain, array(norm.bias) - gain * array(norm.running_mean)


def folded(projection: Projection) -> tuple[np.ndarray, np.ndarray]:
    """The weight, as ops.Conv holds it, and the bias."""
    gain, offset = norm_terms(projection.norm)
    return array(projection.weight)[None] * gain, offset


class LayerBuilder(Builder):
    """Adds the layers of a torch network."""

    def neurons(self, name: str, population: Population, bias: np.ndarray | float, *inputs: str) -> str:
        decay, gain, threshold, _ = population.dynamics
        shape = self.signals[inputs[0]].shape[1:]
        decays, gains, biases, thresholds = (np.full(shape, v) for v in (decay, gain, gain * bias, threshold))
        return self.chip(f"{name}_lif", ops.Neurons(decays, gains, biases, thresholds), *inputs)

    def layer(self, name: str, layer: SpikingLayer, source: str) -> str:
        weight, bias = folded(layer.conv)
        return self.neurons(name, layer.lif, bias, self.chip(f"{name}_conv", ops.Conv(weight), source))
