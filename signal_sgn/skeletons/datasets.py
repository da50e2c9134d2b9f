"""Collections of clips: a zip, a folder or one file. Clips are read only when asked for."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath, PurePosixPath

from signal_sgn.errors import InputError, blaming
from signal_sgn.skeletons.clips import MAX_CLIP_BYTES, Clip, parse_clip

MAX_CLIPS = 1_000_000
MAX_DATA_BYTES = 64 * 2**30

NW_UCLA_CLASSES = (
    *("pick up with one hand", "pick up with two hands", "drop trash", "walk around", "sit down"),
    *("stand up", "donning", "doffing", "throw", "carry"),
)
_NW_UCLA_NAME = re.compile(r"a\d\d_s(?P<subject>\d\d)_e\d\d_v0[123]", re.IGNORECASE)
_NW_UCLA_TEST_VIEW = "03"


@dataclass(frozen=True)
class ClipSource:
    name: str
    location: str  # where a user would look for it
    read: Callable[[], Clip]

    @property
    def subject(self) -> int | None:
        match = _NW_UCLA_NAME.fullmatch(self.name)
        return int(match["subject"]) if match else None


@dataclass(frozen=True)
class Dataset:
    """`train` and `test` are the published split. Without one, `test` is empty."""

    description: str
    train: tuple[ClipSource, ...]
    test: tuple[ClipSource, ...] = ()
    class_names: tuple[str, ...] | None = None

    def for_evaluation(self, limit: int | None = None) -> tuple[ClipSource, ...]:
        """The test split, or else every clip; with a limit, that many spread evenly."""
        clips = self.test or self.train
        if limit is None or limit >= len(clips):
            return clips
        return tuple(clips[(2 * index + 1) * len(clips) // (2 * limit)] for index in range(limit))


def open_dataset(path: Path) -> Dataset:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    sources: list[ClipSource] = []
    total_bytes = 0
    for member, size, read_bytes in _members(path):
        location = str(path / member)
        if size > MAX_CLIP_BYTES:
            raise InputError(f"{location}: {size:,} bytes is past the limit of {MAX_CLIP_BYTES:,} for a clip")
        total_bytes += size
        if len(sources) == MAX_CLIPS or total_bytes > MAX_DATA_BYTES:
            raise InputError(f"{path}: past the limit of {MAX_CLIPS:,} clips or {MAX_DATA_BYTES:,} bytes")
        name = PurePath(location).stem
        sources.append(ClipSource(name, location, partial(_read, name, location, read_bytes)))
    if not sources:
        raise InputError(f"{path}: holds no .json clips")
    sources.sort(key=lambda source: (source.name.lower(), source.location))
    return _split(path, sources)


def _split(path: Path, sources: Sequence[ClipSource]) -> Dataset:
    strangers = [source for source in sources if source.subject is None]
    if len(strangers) == len(sources):
        return Dataset(str(path), tuple(sources))
    if strangers:
        # Guessing here would score training clips as test clips, or drop a clip unseen.
        raise InputError(
            f"{strangers[0].location}: not named like the NW-UCLA clips beside it (aAA_sSS_eEE_vVV.json), "
            "so its split is unknown; rename it or move it out"
        )
    seen: dict[str, ClipSource] = {}
    for source in sources:
        if (first := seen.setdefault(source.name.lower(), source)) is not source:
            raise InputError(f"{source.location}: the same clip name as {first.location}")
    test = tuple(source for source in sources if source.name.endswith(_NW_UCLA_TEST_VIEW))
    train = tuple(source for source in sources if not source.name.endswith(_NW_UCLA_TEST_VIEW))
    return Dataset(str(path), train, test, NW_UCLA_CLASSES)


def _members(path: Path) -> Iterator[tuple[PurePath, int, Callable[[], bytes]]]:
    if path.is_dir():
        for file in path.rglob("*"):
            if _is_clip(member := file.relative_to(path)) and not file.is_dir():
                yield member, file.stat().st_size, file.read_bytes
    elif path.suffix.lower() == ".json":
        yield PurePath(), path.stat().st_size, path.read_bytes
    else:
        try:
            archive = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise InputError(f"{path}: cut off, or not a zip archive, a folder or a .json clip") from error
        for info in archive.infolist():
            member_name = PurePosixPath(info.filename.replace("\\", "/").lstrip("/"))
            if _is_clip(member_name) and not info.is_dir():
                yield member_name, info.file_size, partial(_unzip, archive, info)


def _is_clip(member: PurePath) -> bool:
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in member.parts)
    return member.suffix.lower() == ".json" and not hidden


def _unzip(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    try:
        with archive.open(info) as member:
            return member.read(info.file_size + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(f"cannot be unpacked ({error})") from error


def _read(name: str, location: str, read_bytes: Callable[[], bytes]) -> Clip:
    with blaming(location):
        return parse_clip(name, read_bytes())


def in_memory(dataset: Dataset) -> Dataset:
    """Read every clip once, for callers that come back to them."""

    def kept(source: ClipSource) -> ClipSource:
        clip = source.read()
        return replace(source, read=lambda: clip)

    return replace(dataset, train=tuple(map(kept, dataset.train)), test=tuple(map(kept, dataset.test)))
