"""The shipped checkpoint on the real test set."""

from signal_sgn.model import checkpoint
from tests.support.commands import report, succeed


def test_it_is_small():
    assert checkpoint.locate("ucla-edge").stat().st_size < 2_000_000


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
    assert (document["saturations"], document["fit"]["chips"], document["unseen"]["labelled"]) == (0, 1, 369)
    assert document["accuracy"] >= 0.85
    assert document["energy_mj"]["counted"] <= 0.03
