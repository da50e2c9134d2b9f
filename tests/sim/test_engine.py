import re
from dataclasses import replace

import numba
import numpy as np
import pytest

from signal_sgn.deploy.deployment import runnable
from signal_sgn.deploy.quantise import quantise
from signal_sgn.graph import ops
from signal_sgn.graph.builder import Builder
from signal_sgn.graph.graph import Graph
from signal_sgn.sim import kernels
from signal_sgn.sim.engine import Engine
from signal_sgn.sim.operations import Tally
from tests.support import reference
from tests.support.graphs import conv, finished, neurons, random_graph, spiking_input

DENSE = np.arange(1.0, 13).reshape(4, 3)


def run(build, last, clip):
    return Engine(finished(build, last)).run(np.reshape(clip, build.signals["input"].shape))


@pytest.mark.parametrize("arithmetic", ["float", "loihi"])
@pytest.mark.parametrize("seed", range(10))
def test_random_graphs_equal_the_reference(seed, arithmetic):
    graph, clip = random_graph(seed)
    graph = runnable(graph, arithmetic, "paper" if seed % 2 else "spikes-first")
    ours, (values, counts) = Engine(graph).run(clip), reference.simulate(graph, clip)
    assert sum(counts[name]["sent"] for name in graph.populations) > 50
    for node in graph:
        assert ours.tallies[node.name] == Tally(**counts[node.name]), node.name
        tolerance = 0 if graph.lowered else 1e-9
        assert np.allclose(ours.values[node.name], values[node.name].astype(float), 0, tolerance), node.name


def test_two_spikes_into_three_neurons_cost_six_acs():
    build = spiking_input(1, 1, 4)
    result = run(build, build.chip("dense", conv(DENSE), "spikes"), [1, 0, 0, 1])
    assert (result.logits.tolist(), result.tallies["dense"]) == ([11, 13, 15], Tally(ac=6))


@pytest.mark.parametrize(("values", "macs"), [([1, 1, 1, 1], 12), ([0.5, 0, 0, -2], 6)])
def test_real_values_cost_macs_even_when_they_are_ones(values, macs):
    build = Builder()
    dense = build.chip("dense", conv(DENSE), build.host("input", ops.Input(1, 1, 4)))
    assert run(build, dense, values).tallies["dense"] == Tally(mac=macs)


def test_pruned_weights_cost_nothing():
    build = spiking_input(1, 1, 4)
    dense = build.chip("dense", conv(DENSE * (DENSE % 2)), "spikes")
    assert run(build, dense, [1, 1, 0, 0]).tallies["dense"] == Tally(ac=3)


def test_a_value_of_three_is_three_spikes():
    build = spiking_input(1, 1, 4)
    dense = build.chip("dense", conv(DENSE), build.chip("sum", ops.Sum(), *["spikes"] * 3))
    result = run(build, dense, [0, 1, 0, 0])
    assert (result.logits.tolist(), result.tallies["dense"]) == ([12, 15, 18], Tally(ac=9))
    assert result.tallies["sum"] == Tally(sent=3)


@pytest.mark.parametrize(("joint", "expected", "acs"), [(2, [0, 3, 2, 1], 3), (0, [2, 1, 0, 0], 2)])
def test_a_kernel_correlates_and_its_padding_is_free(joint, expected, acs):
    build = spiking_input(1, 4, 1)
    result = run(build, build.chip("conv", conv([[[1]], [[2]], [[3]]]), "spikes"), np.eye(4)[joint])
    assert (result.logits.tolist(), result.tallies["conv"].ac) == (expected, acs)


def test_a_neuron_by_hand():
    build = Builder()
    clip = build.host("input", ops.Input(5, 1, 1))
    lif = build.chip("lif", neurons(1, 1, 0.5, 0.5, 0.25), build.chip("in", build.scale(1, clip), clip))
    # h is 1 (not above the threshold), 1.25, 0.25, 0.875, 1.1875
    result = run(build, lif, [1.5, 1, 0, 1, 1])
    assert (result.logits.tolist(), result.tallies["lif"]) == (
        [0, 1, 0, 0, 1],
        Tally(sent=2, neuron_updates=5),
    )


def test_routing_by_hand():
    build = spiking_input(1, 3, 3)
    route = build.host("route", ops.Route(np.zeros((3, 3)), 1.0, 1, 2), *["spikes"] * 3)
    result = run(build, route, [[1, 0, 0], [0, 1, 0], [1, 1, 0]])
    # Joints 0 and 1 choose 2; joint 2 is tied and chooses 0. Its own value rolls up, its neighbour's down.
    assert result.values["route"][0].tolist() == [[1, 1, 1], [1, 0, 2], [0, 1, 2]]
    assert result.tallies["route"] == Tally(ac=8 + 3 + 9, mac=7, sent=9)


def loihi_neuron(activations, du=4095, dv=2048, vth=10, mantissa=0, exponent=0):
    """Returns its spikes and saturations, having checked them against the reference."""
    op = ops.LoihiNeurons(du, dv, vth, np.array([[mantissa]]), exponent)
    activation = np.array(activations, np.int32)[:, None]
    spikes, expected = np.zeros(activation.shape, np.uint8), np.zeros((len(activation), 1, 1), object)
    _, saturations = kernels.loihi_neurons(
        activation, du, dv, vth, op.bias.ravel(), np.zeros((2, 1), np.int64), spikes
    )
    reference._loihi(op, activation[..., None].astype(object), expected, count := reference.Counter())
    assert (spikes.ravel().tolist(), saturations) == (expected.ravel().tolist(), count["saturations"])
    return spikes.ravel().tolist(), saturations


def test_a_loihi_neuron_fires_only_above_its_threshold():
    assert loihi_neuron([10, 5, 6, 10]) == ([0, 0, 1, 0], 0)


def test_loihi_decay_rounds_toward_zero():
    # v is -128 + 43 = -85, then -42 + 43 = 1. Flooring would give -43 + 43, and no spike.
    assert loihi_neuron([-2, 0], vth=0, mantissa=43) == ([0, 1], 0)


def test_a_large_bias_does_not_overflow():
    op, state = (
        ops.LoihiNeurons(4095, 0, 2**17 - 1, np.array([[4095]], np.int16), 5),
        np.zeros((2, 1), np.int64),
    )
    silent, spikes = np.zeros((1, 1), np.int32), np.zeros((1, 1), np.uint8)
    assert kernels.loihi_neurons(silent, op.du, op.dv, op.vth, op.bias.ravel(), state, spikes) == (0, 0)
    assert state.ravel().tolist() == [0, 131040]


def test_loihi_saturation_is_counted():
    assert loihi_neuron([32768]) == ([1], 1)
    assert loihi_neuron([-32768] * 5, dv=0) == ([0] * 5, 2)
    # u wraps to a negative number in the fifth step.
    assert loihi_neuron([30000] * 5, du=0, dv=4096) == ([1, 1, 1, 1, 0], 1)


@pytest.mark.parametrize("seed", range(5))
def test_loihi_neurons_with_any_constants_equal_the_reference(seed):
    rng = np.random.default_rng(seed)
    du, dv, vth, mantissa, exponent = map(int, rng.integers([0, 0, 0, -4096, 0], [4096, 4096, 9999, 4096, 8]))
    spikes, _ = loihi_neuron(rng.integers(-40000, 40000, 200), du, dv, vth, mantissa, exponent)
    assert any(spikes)


def test_a_message_past_sixteen_bits_is_counted():
    lowered = quantise(random_graph(0)[0])
    name = next(node.name for node in lowered if isinstance(node.op, ops.JointMix) and node.on_chip)
    louder = [replace(n, op=replace(n.op, shift=n.op.shift - 12)) if n.name == name else n for n in lowered]
    result = Engine(Graph(tuple(louder), lowered=True)).run(random_graph(0)[1])
    too_wide = (result.values[name] > 32767) | (result.values[name] < -32768)
    assert result.tallies[name].saturations == too_wide.sum() > 0


def test_a_spike_adds_its_row_with_vector_instructions():
    kernel = numba.njit(kernels.convolve.py_func)
    x, weight = np.ones((1, 1, 1), np.uint8), np.ones((1, 1, 1, 64), np.int32)
    kernel(x, weight, np.ones((1, 1, 1), np.int64), 1, True, np.zeros((1, 1, 64), np.int32))
    assert re.search(r"add <(vscale x )?\d+ x i32>", kernel.inspect_llvm(kernel.signatures[0]))
