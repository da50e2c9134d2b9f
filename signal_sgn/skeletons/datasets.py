"""Opens a data set, choosing the reader by the files that it holds."""

from pathlib import Path

from signal_sgn.errors import InputError
from signal_sgn.skeletons.members import list_members
from signal_sgn.skeletons.ntu import datasets as ntu
from signal_sgn.skeletons.sources import Dataset, Protocol
from signal_sgn.skeletons.ucla import open_json_clips

_SUFFIXES = (".json", ".skeleton", ".npz", ".npy", ".pkl")


def open_dataset(path: Path, protocol: Protocol | None = None) -> Dataset:
    """`protocol` splits NTU RGB+D, and means nothing to other data."""
    members = list_members(path, _SUFFIXES)
    by_suffix = {suffix: [member for member in members if member.suffix == suffix] for suffix in _SUFFIXES}
    if by_suffix[".skeleton"]:
        return ntu.open_raw(path, by_suffix[".skeleton"], protocol)
    if by_suffix[".json"]:
        return open_json_clips(path, by_suffix[".json"])
    if any(member.archive for member in members):
        raise InputError(f"{path}: holds no .json or .skeleton clips")
    if by_suffix[".npy"]:
        return ntu.open_st_gcn(path, by_suffix[".npy"])
    if path.is_file():
        return ntu.open_ctr_gcn(members[0]) if by_suffix[".npz"] else ntu.open_pyskl(members[0], protocol)
    raise InputError(f"{path}: holds no .json or .skeleton clips; for a packed .npz or .pkl, give that file")
