"""A data set of one clip a file: a user's class folders, or NW-UCLA."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath

from signal_sgn.errors import InputError, blaming
from signal_sgn.files import is_report
from signal_sgn.skeletons import layout_file
from signal_sgn.skeletons.clips import Clip
from signal_sgn.skeletons.layout_file import LayoutFile
from signal_sgn.skeletons.layouts import plain_name, tidy_name
from signal_sgn.skeletons.members import Member, check_unique_names
from signal_sgn.skeletons.readers import PARSERS, parse_clip
from signal_sgn.skeletons.sources import ClipSource, Dataset, listed

UCLA_CLASSES = (
    *("pick up with one hand", "pick up with two hands", "drop trash", "walk around", "sit down"),
    *("stand up", "donning", "doffing", "throw", "carry"),
)
_UCLA_NAME = re.compile(r"a\d\d_s\d\d_e\d\d_v(0[123])", re.IGNORECASE)
_UCLA_TEST_VIEW = 3
_SUBJECT = re.compile(
    r"(?<![^\W\d_])(?:subject|subj|sub|participant|person|s|p)[ _-]?(\d{1,9})", re.IGNORECASE
)
_SIDES = {"train", "test"}
_LITTER = ("thumbs.db", "desktop.ini")
_SAMPLED_LABELS = 12


def is_clip(member: Member) -> bool:
    if member.suffix == ".json" and not member.archive and is_report(Path(member.location)):
        return False
    return member.suffix in PARSERS and member.location.name.lower() != layout_file.NAME


def open_clip_files(path: Path, members: list[Member]) -> Dataset:
    clips = sorted(filter(is_clip, members), key=lambda member: str(member.location).lower())
    root, described = _description(members, clips)
    folders = [member.location.relative_to(root).parts[:-1] for member in clips]
    is_split = {parts[0].lower() if parts else "" for parts in folders} == _SIDES
    classes = [tidy_name(parts[is_split]) if len(parts) > is_split else None for parts in folders]
    names = _class_names(clips, root, classes)
    labels = {plain_name(name): label for label, name in enumerate(names)}
    views = _ucla_views(clips, are_own=bool(names))
    sides: tuple[list[ClipSource], list[ClipSource]] = [], []
    for member, parts, name, view in zip(clips, folders, classes, views, strict=True):
        label = labels.get(plain_name(name or ""))
        read = partial(_read, member, root, described, label, keeps_label=not names)
        subject = _subject((*parts[is_split + bool(names) :], member.location.stem))
        source = ClipSource(member.location.stem, str(member.location), read, subject, view)
        sides[parts[0].lower() == "test" if is_split else view == _UCLA_TEST_VIEW].append(source)
    others = [m.location.name for m in members if m.suffix not in PARSERS]
    others = [name for name in others if name.lower() not in _LITTER]
    return Dataset(
        str(path),
        train=tuple(sides[0]),
        test=tuple(sides[1]),
        class_names=names or (UCLA_CLASSES if all(views) else None),
        layout=described.layout(),
        notes=(f"{len(others):,} file(s) with other endings are not read: {listed(others)}",) * bool(others),
    )


def _description(members: list[Member], clips: list[Member]) -> tuple[PurePath, LayoutFile]:
    """Class folders lie beside the layout file, or else in the deepest folder that holds every clip."""
    found = [member for member in members if member.location.name.lower() == layout_file.NAME]
    common = PurePath(os.path.commonpath([member.location.parent for member in clips]))
    for member in found:
        with blaming(member.location):
            if len(found) > 1 or not common.is_relative_to(member.location.parent):
                raise InputError("a data set has one layout file, in the folder above all of its clips")
            return member.location.parent, layout_file.parse_layout_file(member.read_bytes())
    return common, LayoutFile()


def _class_names(clips: list[Member], root: PurePath, classes: list[str | None]) -> tuple[str, ...]:
    """No names, if the folders are not classes: JSON clips of several labels then share one."""
    by_plain_name = {plain_name(name): name for name in classes if name}
    first = [member for member, name in zip(clips, classes, strict=True) if name == classes[0]]
    if by_plain_name and all(member.suffix == ".json" for member in clips):
        sampled = first[:: max(len(first) // _SAMPLED_LABELS, 1)]
        labels = {_read(member, root, LayoutFile(), None, keeps_label=True).label for member in sampled}
        if len(labels - {None}) > 1:
            return ()
    for member, name in zip(clips, classes, strict=True):
        if by_plain_name and name is None:
            raise InputError(f"{member.location}: lies beside the class folders; move it into one, or away")
    return tuple(by_plain_name[name] for name in sorted(by_plain_name))


def _ucla_views(clips: list[Member], are_own: bool) -> Sequence[int | None]:
    matches = [_UCLA_NAME.fullmatch(member.location.stem) for member in clips]
    if not any(matches) or (are_own and not all(matches)):
        return [None] * len(clips)
    for member in (member for member, match in zip(clips, matches, strict=True) if not match):
        # Guessing here would score a training clip as a test clip, or drop a clip unseen.
        raise InputError(
            f"{member.location}: not named like the NW-UCLA clips beside it (aAA_sSS_eEE_vVV.json), "
            "so its split is unknown; rename it or move it out"
        )
    check_unique_names(clips)
    return [int(match[1]) for match in matches if match]


def _subject(names: tuple[str, ...]) -> int | None:
    """From a clip's folders within its class, or else from its own name."""
    return next((int(match[1]) for name in names if (match := _SUBJECT.search(name))), None)


def _read(
    member: Member, root: PurePath, described: LayoutFile, label: int | None, keeps_label: bool
) -> Clip:
    with blaming(member.location):
        clip = parse_clip(member.location, member.read_bytes())
    return replace(
        clip,
        # Notes end up in reports that are sent on, so they name no folder outside the data set.
        notes=tuple(f"{member.location.relative_to(root).as_posix()}: {note}" for note in clip.notes),
        label=clip.label if keeps_label else label,
        up=described.up,
        joint_names=clip.joint_names
        if _names_match(clip, described)
        else described.joint_names or clip.joint_names,
        frame_rate=clip.frame_rate or described.frame_rate,
    )


def _names_match(clip: Clip, described: LayoutFile) -> bool:
    """A header that names the layout's joints gives their order in its own file."""
    return set(map(plain_name, clip.joint_names or ())) == set(map(plain_name, described.joint_names))
