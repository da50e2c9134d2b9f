"""NTU RGB+D in any of its forms as a data set with a split."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from pathlib import Path

import numpy as np
from tqdm import tqdm

from signal_sgn.errors import InputError, blaming
from signal_sgn.parallel import available_cores, ordered_map
from signal_sgn.skeletons.clips import MAX_PERSONS
from signal_sgn.skeletons.layouts import KINECT_V2
from signal_sgn.skeletons.members import Member, check_unique_names, list_members
from signal_sgn.skeletons.ntu import packed
from signal_sgn.skeletons.ntu.cache import CachedClip, Prepared, cached
from signal_sgn.skeletons.ntu.protocols import class_count, identify, is_for_training
from signal_sgn.skeletons.ntu.raw import parse_skeleton
from signal_sgn.skeletons.sources import ClipSource, Dataset, Protocol, listed

# Below this, starting processes takes longer than the parsing.
_PARALLEL_FROM = 64

Side = Callable[[CachedClip], str | None]  # "train", "test", or None for a clip outside the protocol


def open_raw(path: Path, members: list[Member], protocol: Protocol | None) -> Dataset:
    if len(members) == 1:
        return _dataset(path, cached(path, members, lambda: _parse_all(members)), lambda _: "train", None)
    for member in members:
        if not identify(member.location.stem):
            raise InputError(
                f"{member.location}: not named SsssCcccPpppRrrrAaaa.skeleton, so its split is unknown"
            )
    check_unique_names(members)
    clips = cached(path, members, lambda: _parse_all(members))
    chosen = protocol or _default_protocol(clips)

    def side(clip: CachedClip) -> str | None:
        identity = identify(clip.name)
        if identity is None or identity.action > class_count(chosen):
            return None
        return "train" if is_for_training(identity, chosen) else "test"

    return _dataset(path, clips, side, chosen)


def open_ctr_gcn(member: Member) -> Dataset:
    path = Path(member.location)
    return _dataset(path, cached(path, [member], lambda: packed.ctr_gcn_clips(path)), _own_side, None)


def open_st_gcn(path: Path, members: list[Member]) -> Dataset:
    """A folder's other streams, such as train_data_bone.npy, are derived from the joints and are not read."""
    joints = [m for m in members if path.is_file() or m.location.stem.endswith(("_data", "_data_joint"))]
    files = [Path(member.location) for member in joints]
    labels = [packed.st_gcn_labels(file) for file in files]
    if not files or not all(file.exists() for file in labels):
        raise InputError(
            f"{path}: .npy files need ST-GCN's names, as in train_data.npy beside train_label.pkl"
        )
    if len({file.name for file in labels}) < len(labels):
        raise InputError(f"{path}: holds more than one protocol; give the folder of one, such as xsub")
    stamps = joints + [member for file in labels for member in list_members(file, (".pkl",))]
    clips = cached(path, stamps, lambda: chain.from_iterable(map(packed.st_gcn_clips, files)))
    return _dataset(path, clips, _own_side, None)


def open_pyskl(member: Member, protocol: Protocol | None) -> Dataset:
    path = Path(member.location)
    clips = cached(path, [member], lambda: packed.pyskl_clips(path))
    chosen = protocol or _default_protocol(clips)
    kind = chosen.partition("-")[2]
    sides = {f"{kind}_train": "train", f"{kind}_val": "test", f"{kind}_test": "test"}
    if not (found := {split for clip in clips for split in clip.splits}) & set(sides):
        raise InputError(f"{path}: has no split for {chosen}, only {', '.join(sorted(found))}")

    def side(clip: CachedClip) -> str | None:
        is_in_protocol = (clip.label or 0) < class_count(chosen)
        return next((sides[split] for split in clip.splits if split in sides and is_in_protocol), None)

    return _dataset(path, clips, side, chosen)


def _default_protocol(clips: Sequence[CachedClip]) -> Protocol:
    return "ntu60-xsub" if all((clip.label or 0) < 60 for clip in clips) else "ntu120-xsub"


def _own_side(clip: CachedClip) -> str:
    return clip.splits[0]


def _parse_all(members: list[Member]) -> Iterator[Prepared]:
    def parse(member: Member, parser: Callable[[bytes], np.ndarray] = parse_skeleton) -> Prepared:
        name, identity = member.location.stem, identify(member.location.stem)
        with blaming(member.location):
            return Prepared(name, identity.action - 1 if identity else None, (), parser(member.read_bytes()))

    if len(members) < _PARALLEL_FROM:
        yield from map(parse, members)
        return
    cores = available_cores()
    with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:

        def in_pool(member: Member) -> Prepared:
            return parse(member, lambda content: pool.submit(parse_skeleton, content).result())

        parsed = ordered_map(in_pool, members, 2 * cores)
        yield from tqdm(parsed, "Preparing the cache", len(members), unit="clip", disable=None)


def _dataset(path: Path, clips: Sequence[CachedClip], side: Side, protocol: Protocol | None) -> Dataset:
    sources: dict[str, list[ClipSource]] = {"train": [], "test": []}
    empty, outside = [], 0
    for clip in clips:
        if (split := side(clip)) is None:
            outside += 1
        elif not clip.shape[0]:
            empty.append(clip.name)
        else:
            who = identify(clip.name)
            subject, view = (who.performer, who.camera) if who else (None, None)
            sources[split].append(
                ClipSource(clip.name, f"{path}: clip {clip.name}", clip.read, subject, view)
            )
    if not any(sources.values()):
        raise InputError(f"{path}: no clip of it has a tracked body" + (f" in {protocol}" if outside else ""))
    notes = [f"Protocol {protocol}" + f"; {outside:,} clip(s) are not part of it" * bool(outside)] * bool(
        protocol
    )
    if empty:
        notes.append(f"{len(empty):,} clip(s) have no tracked body and are left out: {listed(empty)}")
    classes = class_count(protocol or _default_protocol(clips))
    names = tuple(f"A{action:03}" for action in range(1, classes + 1))
    train, test = tuple(sources["train"]), tuple(sources["test"])
    return Dataset(
        str(path), train, test, names, KINECT_V2, MAX_PERSONS, protocol, tuple(notes), is_cached=True
    )
