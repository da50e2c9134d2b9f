"""The shipped checkpoint on the real test set."""

from pathlib import Path

import pytest

from signal_sgn.model import checkpoint
from signal_sgn.skeletons.datasets import open_dataset
from signal_sgn.train.run import progress_of
from tests.support.commands import report, succeed

CHECKPOINTS = Path(__file__).parents[2] / "checkpoints"


def test_it_is_small():
    assert checkpoint.locate("ucla-edge").stat().st_size < 2_000_000


def test_the_live_models_integers_are_pinned(ucla, tmp_path):
    document = report(tmp_path, "sgn-sim", "ucla-live", "--data", ucla)
    assert (document["correct"], document["events"]["spikes"]) == (410, 423_399)
    assert document["saturations"] == 0 and document["fit"]["cores"] <= 8
    assert document["energy_mj"]["counted"] <= 0.00035


def test_a_live_model_that_was_not_trained_for_netx_keeps_its_integers(ucla, tmp_path):
    stored = Path(__file__).parents[1] / "live/not-for-netx.pt"
    assert "no netx file" in succeed("sgn-export", stored, "--to", "lava", "-o", tmp_path / "lava")
    succeed("sgn-export", stored, "--to", "nir", "-o", tmp_path / "a.nir")
    document = report(tmp_path, "sgn-sim", tmp_path / "a.nir", "--data", ucla)
    assert (document["correct"], document["events"]["spikes"]) == (418, 435_283)


def test_its_integers_are_pinned(ucla, tmp_path):
    """Lowering is part of what a checkpoint means, so no release may change them."""
    document = report(tmp_path, "sgn-sim", "ucla-edge", "--data", ucla)
    assert (document["correct"], document["events"]["spikes"]) == (433, 28_374_641)
    assert (document["saturations"], document["fit"]["chips"], document["unseen"]["labelled"]) == (0, 1, 369)
    assert document["energy_mj"]["counted"] <= 0.03


@pytest.mark.slow
def test_what_was_trained_is_what_runs(ucla, tmp_path):
    succeed("sgn-export", "--to", "nir", "ucla-edge", "-o", tmp_path / "edge.nir")
    document = report(tmp_path, "sgn-sim", tmp_path / "edge.nir", "--data", ucla, "--verify", "ucla-edge")
    (check,) = document["checks"]
    assert (document["backend"], check["clips"], check["differing_cells"], check["equal_predictions"]) == (
        "loihi",
        464,
        0,
        464,
    )
    in_float = report(tmp_path, "sgn-eval", CHECKPOINTS / "ucla-edge-float.pt", "--data", ucla)
    assert document["accuracy"] >= in_float["accuracy"] - 0.01


@pytest.mark.parametrize("path", sorted(CHECKPOINTS.glob("*.pt")), ids=lambda path: path.stem)
def test_every_committed_checkpoint_opens_and_knows_its_training_clips(path, ucla):
    saved, (source,) = checkpoint.load(path), open_dataset(ucla).train[:1]
    assert source.read().digest in saved.trained_on
    assert progress_of(saved, path).recipe.validation_subjects == ()
