"""Clips in NW-UCLA's JSON form, with its published split if they are named as it names them."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from signal_sgn.errors import InputError, blaming
from signal_sgn.skeletons.clips import Clip, parse_clip
from signal_sgn.skeletons.layouts import KINECT_V1
from signal_sgn.skeletons.members import Member, check_unique_names
from signal_sgn.skeletons.sources import ClipSource, Dataset

CLASSES = (
    *("pick up with one hand", "pick up with two hands", "drop trash", "walk around", "sit down"),
    *("stand up", "donning", "doffing", "throw", "carry"),
)
_NAME = re.compile(r"a\d\d_s(?P<subject>\d\d)_e\d\d_v(?P<view>0[123])", re.IGNORECASE)
_TEST_VIEW = 3


def open_json_clips(path: Path, members: list[Member]) -> Dataset:
    sources = [ClipSource(m.location.stem, str(m.location), partial(_read, m)) for m in members]
    if not any(_NAME.fullmatch(source.name) for source in sources):
        return Dataset(str(path), tuple(sources))
    sources = [_identified(source) for source in sources]
    check_unique_names(members)
    train = tuple(source for source in sources if source.view != _TEST_VIEW)
    test = tuple(source for source in sources if source.view == _TEST_VIEW)
    return Dataset(str(path), train, test, CLASSES, KINECT_V1)


def _identified(source: ClipSource) -> ClipSource:
    if not (match := _NAME.fullmatch(source.name)):
        # Guessing here would score a training clip as a test clip, or drop a clip unseen.
        raise InputError(
            f"{source.location}: not named like the NW-UCLA clips beside it (aAA_sSS_eEE_vVV.json), "
            "so its split is unknown; rename it or move it out"
        )
    return replace(source, subject=int(match["subject"]), view=int(match["view"]))


def _read(member: Member) -> Clip:
    with blaming(member.location):
        return parse_clip(member.location.stem, member.read_bytes())
