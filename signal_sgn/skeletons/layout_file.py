"""layout.json, the one file that a user writes beside their clips."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from signal_sgn.errors import InputError, blaming
from signal_sgn.names import plain_name, words_of
from signal_sgn.record import Record
from signal_sgn.skeletons.clips import Clip
from signal_sgn.skeletons.joint_names import numbers_of
from signal_sgn.skeletons.layouts import BUILT_IN, Layout, built_in_named
from signal_sgn.skeletons.members import Member, on_disk
from signal_sgn.skeletons.path_pattern import compiled
from signal_sgn.skeletons.posture import Axis
from signal_sgn.skeletons.readers.json_clip import load_json
from signal_sgn.skeletons.tracking import to_clip
from signal_sgn.skeletons.tracking.detections import Detections

NAME = "layout.json"
_FOLDERS_UP = 5  # a split, a subject, a class, a take and its frames
_BY_SPELLING = {"".join(words_of(name)): layout for name, layout in BUILT_IN.items()}


class LayoutFile(Record):
    layout: str | None = None  # a built-in one, in place of the next two
    joint_names: tuple[str, ...] = ()
    parents: tuple[int | str | None, ...] = ()  # names, or positions from 0; null or -1 at a root
    up: Axis | None = None
    frame_rate: float | None = Field(default=None, gt=0)
    dimensions: Literal[2, 3] | None = None
    min_confidence: float | None = Field(default=None, ge=0)
    paths: str | None = Field(default=None, max_length=200)
    spans_only: bool = False  # whether the time between spans gives no clips
    name: str = "own"

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        self.skeleton()
        if self.paths:
            compiled(self.paths)
        return self

    @property
    def names(self) -> tuple[str, ...]:
        return self.joint_names or (self._built_in().joint_names if self.layout else ())

    def skeleton(self) -> Layout | None:
        if self.layout:
            return self._built_in()
        positions: dict[Any, int] = {plain_name(name): n for n, name in enumerate(self.joint_names)}
        if len(positions) < len(self.joint_names):
            raise InputError("two joints have the same name")
        if not self.parents:
            return None
        parents = []
        for parent in self.parents:
            if isinstance(parent, str) and parent and plain_name(parent) not in positions:
                raise InputError(f"the parent {parent!r:.40} is not among the joint names")
            parents.append(parent if isinstance(parent, int) else positions.get(plain_name(parent or ""), -1))
        if -1 not in parents:
            raise InputError("no joint is a root: parents count from 0, and a root's is -1 or null")
        layout = Layout(name=self.name, joint_names=self.joint_names, parents=tuple(parents))
        known = built_in_named(self.joint_names)
        is_known = known and known.order_of(self.joint_names) == list(range(layout.joints))
        return known if known and is_known and known.parents == layout.parents else layout

    def clip_of(self, name: str, found: Detections) -> Clip:
        """What a file says of itself comes first, but for its up axis."""
        found = _in_numbered_order(found)
        names, own = self.names, found.joint_names
        if names and found.values.shape[1] and not (own and (numbers_of(own) is None or _same(own, names))):
            if len(names) != found.values.shape[1]:
                raise InputError(f"has {found.values.shape[1]} joints, but {NAME} names {len(names)}")
            found = replace(found, joint_names=names)
        clip = to_clip(name, found, self.dimensions, self.min_confidence)
        return replace(clip, up=self.up or clip.up, frame_rate=clip.frame_rate or self.frame_rate)

    def _built_in(self) -> Layout:
        if self.joint_names or self.parents:
            raise InputError('give "layout" or "joint_names" and "parents", not both')
        if not (known := _BY_SPELLING.get("".join(words_of(self.layout or "")))):
            raise InputError(f"{self.layout!r:.40} is not one of the layouts {', '.join(BUILT_IN)}")
        return known


class LayoutFiles:
    """Those of a data set. The nearest one beside or above a clip applies to it."""

    def __init__(self, path: Path, members: Sequence[Member]) -> None:
        found = [member for member in members if member.location.name.lower() == NAME]
        self.inside = {member.location.parent: _read(member) for member in found}
        self._path, self._above = path, None if path in self.inside else _above(path)

    def of(self, clip: PurePath) -> tuple[LayoutFile, tuple[str, ...]]:
        """With the folders from that file down to the clip."""
        for folder in clip.parents if self.inside else ():
            if folder in self.inside:
                return self.inside[folder], clip.relative_to(folder).parts[:-1]
        if self._above is None:
            return _NOTHING_SAID, ()
        return self._above[0], (*self._above[1], *clip.relative_to(self._path).parts)[:-1]


_NOTHING_SAID = LayoutFile()


def _read(member: Member) -> LayoutFile:
    with blaming(member.location):
        return LayoutFile.model_validate(load_json(member.read_bytes()))


def _above(path: Path) -> tuple[LayoutFile, tuple[str, ...]] | None:
    """With the way from it down to `path`. Other programs also have files of that name."""
    whole = path.resolve() if ".." in path.parts else path.absolute()
    for folder in whole.parents[:_FOLDERS_UP]:
        for file in filter(Path.is_file, (folder / NAME, folder / NAME.capitalize())):
            with blaming(file):
                keys = load_json(on_disk(file).read_bytes())
            if isinstance(keys, dict) and any(_is_ours(key, value) for key, value in keys.items()):
                return _read(on_disk(file)), whole.relative_to(folder).parts
    return None


def _is_ours(key: str, value: object) -> bool:
    return key in LayoutFile.model_fields and key != "name" and (key != "layout" or isinstance(value, str))


def _in_numbered_order(found: Detections) -> Detections:
    """A sorted header has x10 before x2."""
    numbers = numbers_of(found.joint_names) if found.joint_names and not found.parents else None
    if not numbers or numbers == sorted(numbers):
        return found
    order = sorted(range(len(numbers)), key=numbers.__getitem__)
    names = tuple((found.joint_names or ())[joint] for joint in order)
    return replace(found, values=found.values[:, order], joint_names=names)


def _same(names: tuple[str, ...], others: tuple[str, ...]) -> bool:
    return set(map(plain_name, names)) == set(map(plain_name, others))
