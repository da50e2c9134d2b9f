"""The file in which a user says which action happens when, and the recording that it belongs to."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Literal, NamedTuple

from signal_sgn.errors import InputError, blaming
from signal_sgn.names import plain_name, tidy_name, words_of
from signal_sgn.skeletons.members import Member, on_disk
from signal_sgn.skeletons.table_rows import cells_of, delimiter_of

NO_ACTION, NOBODY = "no action", "nobody"

Unit = Literal["frames", "seconds"]

_NAME = re.compile(r"(?:(.*)[._ -])?(spans?|labels?|annotations?|segments|actions)\.(csv|tsv|txt)", re.I)
_ENDS = {
    "start": {"start", "begin", "first", "from", "onset"},
    "end": {"end", "stop", "last", "to", "until", "finish", "offset"},
}
_UNITS = {
    **dict.fromkeys(("frame", "frames"), "frames"),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "seconds"),
    **dict.fromkeys(("ms", "msec", "milliseconds"), "milliseconds"),
}
_FILLERS = {"time", "at", "in", "index", "idx", "number", "no", "name", "type"}
_ACTION = {"action", "label", "class", "activity", "gesture", "behavior", "behaviour", "annotation"}
_RECORDING = {"file", "filename", "recording", "video", "clip", "take", "subject"}
_NUMBER = re.compile(r"(\d{1,9}:){0,2}(\d{1,20}[.,]?\d{0,20}|[.,]\d{1,20})(e[-+]?\d\d?)?", re.I | re.ASCII)
_HEADERS = "start_s,end_s,action or start_frame,end_frame,action"


class Written(NamedTuple):
    """A span as its file has it. In frames, `end` is its last one."""

    action: str
    start: float
    end: float
    line: int


class SpanFile(NamedTuple):
    location: PurePath
    unit: Unit
    spans: tuple[Written, ...]
    notes: tuple[str, ...] = ()


def is_span_file(member: Member) -> bool:
    """take1.spans.csv always is. take1_labels.csv is, if its header has a start and an end."""
    if not (match := _NAME.fullmatch(member.location.name)):
        return False
    if match[2].lower().startswith("span"):
        return True
    with suppress(InputError):
        header = next(_rows(member.read_bytes()), (0, []))[1]
        return all(any(_is_named(name, words) for name in header) for words in _ENDS.values())
    return False


def owner_of(file: PurePath) -> tuple[PurePath, str]:
    """The folder and the plain name of the recording that a file of spans is named after."""
    match = _NAME.fullmatch(file.name)
    return file.parent, plain_name((match and match[1]) or "")


def beside(path: Path) -> list[Member]:
    """The spans of one recording lie outside the path that names it."""
    names = {plain_name(path.stem), plain_name(path.name)} - {""}
    with suppress(OSError):
        files = sorted(file for file in path.parent.iterdir() if owner_of(file)[1] in names)
        return list(filter(is_span_file, map(on_disk, files)))
    return []


def read_spans(member: Member) -> SpanFile:
    with blaming(member.location):
        rows = list(_rows(member.read_bytes()))
        if not rows:
            raise InputError(f"is empty; it needs a header, {_HEADERS}")
        (_, header), *body = rows
        start, end, action = (
            _column(header, what, words) for what, words in (*_ENDS.items(), ("action", _ACTION))
        )
        for column, name in enumerate(header):
            if _is_named(name, _RECORDING) and len({cells[column] for _, cells in body} - {""}) > 1:
                raise InputError(f"its column {name!r:.40} has several values; give each recording a file")
        unit = _unit((header[start], header[end]), [cells[n] for _, cells in body for n in (start, end)])
        spans = []
        for line, cells in body:
            with blaming(f"line {line}"):
                first, last = (_moment(cells[column], unit) for column in (start, end))
                if last < first or (last == first and unit != "frames"):
                    raise InputError(f"it ends at {cells[end]}, which is not after its start, {cells[start]}")
                if not plain_name(cells[action]):
                    raise InputError("names no action")
            if plain_name(cells[action]) not in (NO_ACTION, NOBODY):
                spans.append(Written(tidy_name(cells[action]), first, last, line))
    return SpanFile(member.location, "frames" if unit == "frames" else "seconds", tuple(spans))


def text_of(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text; save it as CSV in UTF-8") from None


def _rows(content: bytes) -> Iterator[tuple[int, list[str]]]:
    """Each with its line, as wide as the header. That has no decimal commas, so it shows the delimiter."""
    header: list[str] = []
    for line, written in enumerate(re.split(r"\r\n?|\n", text_of(content)), start=1):
        if not written.strip(' \t,;|"') or written.lower().startswith("sep="):
            continue
        if not header:
            delimiter = delimiter_of([written.strip()])
            written = written.lstrip("# ")
        with blaming(f"line {line}"):
            cells = [cell.strip() for cell in cells_of(written, delimiter)]
        header = header or cells
        surplus = len(cells) - len(header)
        if delimiter == " " and surplus > 0:  # an action of several words, unless one is a number
            at = _column(header, "action", _ACTION)
            if not any(map(_NUMBER.fullmatch, words := cells[at : at + surplus + 1])):
                cells[at : at + surplus + 1] = [" ".join(words)]
        if any(cells[len(header) :]):
            raise InputError(f"line {line}: has {len(cells)} cells, but the header has {len(header)}")
        yield line, cells + [""] * (len(header) - len(cells))


def _is_named(name: str, words: set[str]) -> bool:
    own = set(words_of(name)) - _FILLERS - _UNITS.keys()
    return bool(own) and own <= words


def _column(header: Sequence[str], what: str, words: set[str]) -> int:
    found = [column for column, name in enumerate(header) if _is_named(name, words)]
    if not found:
        raise InputError(f"its first line has no column for the {what}; write {_HEADERS}")
    if len(found) > 1:
        raise InputError(
            f"both {header[found[0]]!r:.40} and {header[found[1]]!r:.40} could be the {what}; keep one"
        )
    return found[0]


def _unit(names: tuple[str, str], cells: Sequence[str]) -> str:
    words = [word for name in names for word in words_of(name)]
    units = {_UNITS[word] for word in words if word in _UNITS}
    if not units and ("time" in words or (cells and all(":" in cell for cell in cells))):
        return "seconds"
    if len(units) != 1:
        raise InputError(
            f"are {names[0]!r:.40} and {names[1]!r:.40} in seconds or in frames? Write {_HEADERS}"
        )
    return units.pop()


def _moment(cell: str, unit: str) -> float:
    """In frames or in seconds."""
    if not _NUMBER.fullmatch(cell) or (":" in cell and unit != "seconds"):
        raise InputError(f"{cell!r:.40} is not a number of {unit}, from 0 up")
    if unit != "seconds" and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", cell):
        raise InputError(f"{cell} may have a thousands mark; save it without")
    value = sum(float(part) * 60**n for n, part in enumerate(reversed(cell.replace(",", ".").split(":"))))
    if unit == "frames" and value % 1:
        raise InputError(f"{cell} is not a whole frame; for seconds, write start_s and end_s")
    return value / 1000 if unit == "milliseconds" else value
