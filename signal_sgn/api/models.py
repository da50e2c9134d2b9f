"""Opens a model by the name that a user gave. An exported file is opened without importing torch."""

from pathlib import Path

from signal_sgn.errors import blaming
from signal_sgn.graph.graph import Model
from signal_sgn.graph.nir_file import is_nir, read_model


def open_model(name: str) -> tuple[Model, Path]:
    if is_nir(Path(name)):
        return read_model(Path(name)), Path(name)
    from signal_sgn.export.network import to_model
    from signal_sgn.model import checkpoint

    path = checkpoint.locate(name)
    saved = checkpoint.load(path)
    with blaming(path):
        return to_model(saved), path
