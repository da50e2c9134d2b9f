import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from signal_sgn.deploy.deployment import runnable
from signal_sgn.export.network import to_graph
from signal_sgn.graph import ops
from signal_sgn.graph.graph import Graph
from signal_sgn.model.config import PRESETS
from signal_sgn.sim.engine import Engine
from signal_sgn.sim.fast.program import Program
from signal_sgn.sim.operations import Tally
from signal_sgn.sim.runner import Runner
from tests.support import reference
from tests.support.graphs import conv, encoded, neurons, random_graph, read_out
from tests.support.networks import ODD_TASK, SMALL_PAPER, UCLA_TASK, lively_network, random_clips


def assert_equals_the_general_engine(graph, clips):
    runner = Runner(graph)
    assert isinstance(runner.engine, Program)
    for clip in clips:
        ours, general = runner.run(clip), runner.layout.pack(Engine(graph).run(clip))
        for field in ("tallies", "bits", "sent", "logits"):
            assert np.array_equal(getattr(ours, field), getattr(general, field)), field
    return runner.engine


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs_equal_the_reference(seed):
    graph, clip = random_graph(seed, mix_by_channel=False)
    runner = Runner(graph := runnable(graph, "loihi"))
    assert isinstance(runner.engine, Program)
    ours, (values, counts) = runner.run(clip), reference.simulate(graph, clip)
    assert [Tally(*row) for row in ours.tallies] == [Tally(**counts[node.name]) for node in graph]
    assert all(np.array_equal(runner.layout.active(ours, name), values[name]) for name in graph.populations)
    assert np.array_equal(ours.logits, values["output"].ravel())


@pytest.mark.parametrize(
    ("config", "task"),
    [
        (PRESETS["edge"], UCLA_TASK),
        (SMALL_PAPER.changed(widths=(40, 420), shift="up", wavelet_width=20), ODD_TASK.changed(frames=19)),
        (SMALL_PAPER.changed(scores="topology", fusion="tatf-all-bands", decay=0.75), ODD_TASK),
    ],
    ids=["edge", "every panel", "variants"],
)
def test_networks_equal_the_general_engine(config, task):
    clips = random_clips(task, 3)[:, :, 0]
    clips[1] = 0
    assert_equals_the_general_engine(runnable(to_graph(lively_network(config, task)), "loihi"), clips)


def test_sums_past_the_narrow_accumulators_stay_exact():
    """Every neuron fires into weights of one sign, so that 16 bits overflow, and 32 in the DFT."""
    rng = np.random.default_rng(0)
    build = encoded(rng, 4, 20)
    silent = build.chip("in", conv(np.zeros((6, 600))), "normalise")
    spikes = build.chip("all", neurons(20, 600, bias=rng.uniform(1, 3, (20, 600))), silent)
    loud = build.chip("loud", conv(rng.uniform(0.9, 1, (600, 33))), spikes)
    spectrum = build.host("dft", ops.Dft(rng.uniform(0.9, 1, (20, 20, 1))), loud)
    last = build.chip(
        "lif", neurons(20, 33, threshold=14000), build.chip("out", build.scale(1, spectrum), spectrum)
    )
    graph, clip = runnable(read_out(build, rng, last), "loihi"), rng.normal(size=(4, 20, 3))
    assert_equals_the_general_engine(graph, [clip])
    run = Engine(graph).run(clip)
    assert int(run.values["loud"].max()) << graph["loud"].op.shift > 2**15
    assert int(run.values["dft"].max()) << graph["dft"].op.shift > 2**31
    assert 0 < run.values["lif"].mean() < 1


def test_a_saturated_sum_is_clipped_and_counted():
    graph = to_graph(lively_network())
    nodes = [replace(n, op=ops.Sum(peak=0.5)) if n.name == "wavelet_fused" else n for n in graph]
    clips = random_clips(UCLA_TASK, 1)[:, :, 0]
    program = assert_equals_the_general_engine(runnable(Graph(tuple(nodes)), "loihi"), clips)
    assert Tally(*program.run(clips[0]).tallies.sum(axis=0)).saturations > 0


def test_what_cannot_be_proved_safe_takes_the_general_engine():
    graph = runnable(random_graph(0, mix_by_channel=False)[0], "loihi")
    mix = next(node for node in graph if isinstance(node.op, ops.JointMix))
    for node, change in ((graph[graph.populations[0]], {"dv": 0}), (mix, {"shift": mix.op.shift - 12})):
        nodes = tuple(replace(n, op=replace(n.op, **change)) if n is node else n for n in graph)
        assert isinstance(Runner(Graph(nodes, lowered=True)).engine, Engine)


@pytest.mark.slow
def test_the_kernels_are_right_with_no_vector_extension(tmp_path):
    """numba's generic target is plain x86-64 or AArch64: it has neither AVX2 nor mask registers."""
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    probe = [sys.executable, "-c", "from signal_sgn import simd; raise SystemExit(simd.HAS_AVX512)"]
    assert subprocess.run(probe, env=environment).returncode == 0
    tests = [__file__, "tests/model/test_fused.py", "tests/sim/test_energy.py"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *tests], env=environment, capture_output=True
    )
    assert result.returncode == 0, result.stdout.decode()
