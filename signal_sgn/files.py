"""Checks on the paths that users give, and outputs that appear whole or not at all."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from signal_sgn.errors import InputError

_CHECKSUMS = ".sha256"
DATA_ENDINGS = (".json", ".csv", ".tsv", ".npy", ".skeleton", ".npz", ".pkl")
_REPORT_START = re.compile(rb'{\s*"format_version": \d+,\s*"signal_sgn"')


def check_readable(path: Path, max_bytes: int) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    size = path.stat().st_size
    if size == 0:
        raise InputError(f"{path}: the file is empty")
    if size > max_bytes:
        raise InputError(f"{path}: {size:,} bytes is past the limit of {max_bytes:,}")


def check_writable(path: Path, *inputs: Path | None) -> None:
    """Fail before the work, not after it, and never write over one of the command's own inputs."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; give a file name")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"{path}: no permission to write there")
    if path.exists() and any(source and source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path}: is also an input of this command; choose another output")
    folders = [source.resolve() for source in inputs if source and source.is_dir()]
    is_among_clips = path.is_file() and any(map(path.resolve().is_relative_to, folders))
    if is_among_clips and path.suffix.lower() in DATA_ENDINGS and not is_report(path):
        raise InputError(f"{path}: is part of this command's data; choose another output")


def is_report(path: Path) -> bool:
    """Whether a command wrote it with --json, perhaps among the clips."""
    with path.open("rb") as file:
        return bool(_REPORT_START.match(file.read(64)))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which takes the place of `path` if the block succeeds."""
    if path.is_char_device() or path.is_fifo():
        yield path
        return
    path = path.resolve()
    scratch = Path(tempfile.mkdtemp(prefix=".sgn-", dir=path.parent))
    try:
        yield scratch / "new"
        if path.is_dir():
            path.rename(scratch / "old")
        (scratch / "new").replace(path)
    finally:
        if (scratch / "old").exists() and not path.exists():
            (scratch / "old").rename(path)
        shutil.rmtree(scratch)


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Yield a new folder to fill. An earlier export is replaced only if it is as it was written."""
    if not folder.parent.is_dir():
        raise InputError(f"{folder}: the folder {folder.parent} does not exist")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, but this export is a folder")
    written = (folder / _CHECKSUMS).read_bytes().splitlines() if (folder / _CHECKSUMS).is_file() else []
    if theirs := next((line for line in _checksums(folder) if line not in written), None):
        name = os.fsdecode(theirs.split(maxsplit=1)[1])
        raise InputError(f"{folder}: holds {name}, which is yours or was edited; choose another folder")
    with replacing(folder) as scratch:
        scratch.mkdir()
        yield scratch
        (scratch / _CHECKSUMS).write_bytes(b"".join(line + b"\n" for line in _checksums(scratch)))


def _checksums(folder: Path) -> Iterator[bytes]:
    """Lines as sha256sum prints them."""
    for path in folder.rglob("*"):
        if (
            not path.is_dir()
            and path.name not in (_CHECKSUMS, ".DS_Store")
            and path.parent.name != "__pycache__"
        ):
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            yield os.fsencode(f"{digest}  {path.relative_to(folder).as_posix()}")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")
