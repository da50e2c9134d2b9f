from dataclasses import replace

import numpy as np
import pytest

from signal_sgn.deploy import loihi
from signal_sgn.deploy.deployment import runnable
from signal_sgn.deploy.partition import chip_segments, crossings, plain_chains
from signal_sgn.deploy.quantise import quantise
from signal_sgn.deploy.reorder import reorder
from signal_sgn.errors import InputError
from signal_sgn.export.network import to_graph
from signal_sgn.graph import ops
from signal_sgn.graph.graph import Graph
from signal_sgn.sim.engine import Engine
from tests.support.graphs import random_graph
from tests.support.networks import ODD_TASK, SMALL_PAPER, lively_network, random_clips

GRAPH = to_graph(lively_network(SMALL_PAPER, ODD_TASK))
CLIP = random_clips(ODD_TASK, 1)[0, :, 0]


def edited(graph, name, **changes):
    nodes = (replace(node, op=replace(node.op, **changes)) if node.name == name else node for node in graph)
    return Graph(tuple(nodes), graph.lowered)


def saturations(run):
    return {name: tally.saturations for name, tally in run.tallies.items() if tally.saturations}


@pytest.mark.parametrize(("graph", "clip"), [(GRAPH, CLIP), *map(random_graph, range(5))])
def test_reordering_changes_no_spike_and_can_be_undone(graph, clip):
    reordered = reorder(graph, "spikes-first")
    before, after = Engine(graph).run(clip), Engine(reordered).run(clip)
    assert all(np.array_equal(before.values[name], after.values[name]) for name in graph.populations)
    assert reordered.nodes != graph.nodes == reorder(reordered, "paper").nodes
    assert reorder(reordered, "spikes-first").nodes == reordered.nodes


def test_after_reordering_only_the_hosts_own_values_meet_a_convolution():
    graph = reorder(GRAPH, "spikes-first")
    convolutions = [node for node in graph if node.on_chip and isinstance(node.op, ops.Conv)]
    on_values = [node.name for node in convolutions if not graph.signals[node.inputs[0]].trains]
    assert on_values == ["encoder_conv", "wavelet_out_conv"]


def test_the_split():
    crossing = {c.name: (c.to_chip, c.signal.carries) for c in crossings(reorder(GRAPH, "spikes-first"))}
    assert crossing["block1_attention_key_lif"] == (False, "spikes")
    assert crossing["block1_attention_route"] == (True, "spike counts")
    assert crossing["block1_frequency_real_conv"] == (False, "real values")
    assert sorted(n.name for s in chip_segments(GRAPH) for n in s) == sorted(
        n.name for n in GRAPH if n.on_chip
    )
    assert [[n.name for n in chain] for chain in plain_chains(GRAPH)] == [
        ["wavelet_out_conv", "wavelet_out_lif"]
    ]


@pytest.mark.parametrize("order", ["paper", "spikes-first"])
def test_each_lowered_layer_follows_its_float_original(order):
    original = Engine(GRAPH).run(CLIP)
    spikes = {name: original.values[name] for name in GRAPH.populations}
    lowered = Engine(runnable(GRAPH, "loihi", order)).run(CLIP, spikes)
    for name, train in spikes.items():
        assert (lowered.values[name] != train).sum() <= 1 + 0.1 * train.sum(), name
    assert np.array_equal(lowered.values["backbone_lif"], spikes["backbone_lif"])
    assert np.allclose(lowered.logits, original.logits, atol=1e-3)


def test_a_lowered_graph_holds_integers_between_input_and_output():
    run = Engine(graph := runnable(GRAPH, "loihi")).run(CLIP)
    assert [name for name, values in run.values.items() if values.dtype.kind == "f"] == ["input", "output"]
    assert {n.op.weight.dtype.kind for n in graph if isinstance(n.op, ops.Synapses)} == {"i"}


@pytest.mark.parametrize("seed", range(12))
def test_nothing_leaves_its_range_at_any_size_of_weight(seed):
    """Even with every neuron firing, or only those that excite one target."""
    graph, clip = random_graph(seed)
    rng = np.random.default_rng(seed)
    for node in graph:
        if isinstance(node.op, ops.Synapses):
            graph = edited(graph, node.name, weight=node.op.weight * 10 ** rng.uniform(-4, 4))
        elif isinstance(node.op, ops.Neurons):
            graph = edited(graph, node.name, bias=node.op.bias * 10 ** rng.uniform(-4, 4))
    engine = Engine(runnable(graph, "loihi"))
    for share in (1, 0.5, 0.5, 0):
        held = {name: rng.random(graph.signals[name].shape[2]) < share for name in graph.populations}
        imposed = {name: np.broadcast_to(row, graph.signals[name].shape) for name, row in held.items()}
        assert saturations(engine.run(clip, imposed)) == {}


@pytest.mark.parametrize("name", [n.name for n in GRAPH if isinstance(n.op, ops.Synapses)][::4])
def test_an_all_zero_layer_works(name):
    graph = edited(GRAPH, name, weight=np.zeros_like(GRAPH[name].op.weight))
    run = Engine(runnable(graph, "loihi")).run(CLIP)
    assert np.isfinite(run.logits).all()
    assert (run.tallies[name].mac, saturations(run)) == (0, {})


def test_a_sum_past_its_stated_peak_saturates_and_is_counted():
    run = Engine(runnable(edited(GRAPH, "wavelet_fused", peak=0.5), "loihi")).run(CLIP)
    assert list(saturations(run)) == ["wavelet_fused"]
    assert np.abs(run.values["wavelet_fused"]).max() == 255


def test_what_the_chip_cannot_hold_is_refused_by_name():
    threshold = np.arange(1.0, 41).reshape(5, 8)
    with pytest.raises(InputError, match="encoder_lif: its neurons differ in threshold"):
        quantise(edited(GRAPH, "encoder_lif", threshold=threshold))
    with pytest.raises(InputError, match="encoder_lif: threshold 131072 is outside"):
        loihi.check_ranges(edited(quantise(GRAPH), "encoder_lif", vth=2**17))
