"""Opens a data set, choosing the reader by the files that it holds."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from signal_sgn.errors import InputError, blaming
from signal_sgn.files import DATA_ENDINGS
from signal_sgn.skeletons.clip_files import is_clip, open_clip_files
from signal_sgn.skeletons.members import list_members
from signal_sgn.skeletons.ntu import datasets as ntu
from signal_sgn.skeletons.posture import Axis
from signal_sgn.skeletons.readers.coordinates import to_clip
from signal_sgn.skeletons.sources import ClipSource, Dataset, Protocol

_ST_GCN = re.compile(r"(train|val|test)_data.*\.npy", re.IGNORECASE)


def open_dataset(
    data: Path | np.ndarray, protocol: Protocol | None = None, up: Axis | None = None
) -> Dataset:
    """An array is one clip. `protocol` splits NTU RGB+D, and means nothing to other data."""
    dataset = _open_array(data) if isinstance(data, np.ndarray) else _open_path(data, protocol)
    return dataset.changing(lambda clip: replace(clip, up=up)) if up else dataset


def _open_array(values: np.ndarray) -> Dataset:
    with blaming("the array"):
        clip = to_clip("array", values)
    return Dataset("an array", (ClipSource(clip.name, "the array", lambda: clip),))


def _open_path(path: Path, protocol: Protocol | None) -> Dataset:
    members = list_members(path, DATA_ENDINGS)
    is_unpacked = not any(member.archive for member in members)
    if raw := [member for member in members if member.suffix == ".skeleton"]:
        return ntu.open_raw(path, raw, protocol)
    if is_unpacked and any(_ST_GCN.fullmatch(member.location.name) for member in members):
        return ntu.open_st_gcn(path, [member for member in members if member.suffix == ".npy"])
    if any(map(is_clip, members)):
        return open_clip_files(path, members)
    if path.is_file() and path.suffix.lower() in (".npz", ".pkl"):
        return (
            ntu.open_ctr_gcn(members[0])
            if members[0].suffix == ".npz"
            else ntu.open_pyskl(members[0], protocol)
        )
    raise InputError(
        f"{path}: holds no .csv, .json, .npy or .skeleton clips"
        + "; for a packed .npz or .pkl, give that file" * path.is_dir()
    )
