"""The examples in docs/examples, with snnTorch's and Norse's own importers."""

import runpy
import shutil
import sys
import tracemalloc
from pathlib import Path

import nir
import numpy as np
import pytest

from signal_sgn.errors import InputError
from signal_sgn.model import checkpoint
from signal_sgn.model.config import PRESETS
from signal_sgn.sim.engine import Engine
from signal_sgn.sim.segmented import SegmentedModel
from signal_sgn.skeletons.datasets import open_dataset
from signal_sgn.skeletons.layouts import Layout
from tests.support.commands import report, succeed
from tests.support.networks import ODD_TASK, SMALL_PAPER, UCLA_TASK, as_sources, lively_network, random_clips

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture(scope="module")
def edge(tmp_path_factory):
    succeed(
        "sgn-export", "--to", "nir", "--segments", "ucla-edge", "-o", path := tmp_path_factory.mktemp("edge")
    )
    return path


def compare(folder, peer, sources):
    """The share of spike cells that equal the float engine's. Every prediction must."""
    model = SegmentedModel(folder, runpy.run_path(EXAMPLES / f"in_{peer}.py")["load"])
    engine, equal = Engine(model.graph, record=model.graph.populations), []
    for trace in map(model.run, sources):
        values = engine.run({"input": trace.clip.swapaxes(0, 1)}).values
        assert trace.logits.argmax() == values["output"].sum(axis=(0, 1)).argmax()
        for name, spikes in trace.spikes.items():
            equal.append((spikes == values[name].swapaxes(0, 1)).ravel())
    return np.concatenate(equal).mean()


def test_segments_are_chains_of_three_kinds_of_node(edge):
    graphs = [nir.read(path) for path in edge.glob("0*.nir")]
    assert {
        (len(graph.inputs), len(graph.outputs), len(graph.nodes) - len(graph.edges)) for graph in graphs
    } == {(1, 1, 1)}
    kinds = {type(node) for graph in graphs for node in graph.nodes.values()}
    assert kinds == {nir.Input, nir.Output, nir.Conv2d, nir.Affine, nir.LIF}


@pytest.mark.parametrize("peer", ["snntorch", "norse"])
def test_real_clips_give_the_engines_spikes(edge, ucla, peer):
    # The importers compute in float32, so now and then a membrane rounds across its threshold.
    assert compare(edge, peer, open_dataset(ucla).for_evaluation(10)) >= 0.999


@pytest.mark.parametrize("peer", ["snntorch", "norse"])
def test_the_papers_modules_and_two_persons(tmp_path, peer):
    checkpoint.save(checkpoint.Checkpoint(lively_network(SMALL_PAPER, ODD_TASK)), tmp_path / "a.pt")
    succeed("sgn-export", "--to", "nir", "--segments", tmp_path / "a.pt")
    assert compare(tmp_path / "a-segments", peer, as_sources(random_clips(ODD_TASK, 2))) == 1


def test_segments_of_75_joints_stay_small(tmp_path):
    layout = Layout(name="many", joint_names=tuple(f"j{n}" for n in range(75)), parents=tuple(range(-1, 74)))
    task = UCLA_TASK.changed(layout=layout)
    checkpoint.save(checkpoint.Checkpoint(lively_network(PRESETS["edge"], task)), tmp_path / "a.pt")
    tracemalloc.start()
    succeed("sgn-export", "--to", "nir", "--segments", tmp_path / "a.pt")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert compare(tmp_path / "a-segments", "snntorch", as_sources(random_clips(task, 1))) >= 0.999


def test_a_missing_segment_is_named(edge, ucla, tmp_path):
    folder = shutil.copytree(edge, tmp_path / "a")
    next(folder.glob("*_block1_graph_lif.nir")).unlink()
    with pytest.raises(InputError, match="has no segment that gives block1_graph_lif"):
        compare(folder, "snntorch", open_dataset(ucla).for_evaluation(1))


@pytest.mark.parametrize("peer", ["snntorch", "norse", "onnxruntime"])
def test_each_example_prints_the_models_answers(
    tiny_checkpoint, clips_folder, tmp_path, monkeypatch, capsys, peer
):
    form = ("onnx",) if peer == "onnxruntime" else ("nir", "--segments")
    succeed("sgn-export", tiny_checkpoint, "-o", tmp_path / "out", "--to", *form)
    monkeypatch.setattr(sys, "argv", ["example", str(tmp_path / "out"), str(clips_folder)])
    runpy.run_path(EXAMPLES / f"in_{peer}.py", run_name="__main__")
    ours = report(tmp_path, "sgn-eval", tiny_checkpoint, "--data", clips_folder, "--limit", 3)
    expected = [f"{clip['name']} {ours['class_names'][clip['prediction']]}" for clip in ours["clips"]]
    assert capsys.readouterr().out.splitlines()[-3:] == expected
