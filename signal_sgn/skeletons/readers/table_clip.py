"""A CSV file with one frame a row: x, y and z for each joint in turn, perhaps after a time column."""

import re
from dataclasses import replace
from itertools import chain

import numpy as np

from signal_sgn.errors import InputError
from signal_sgn.skeletons.clips import MAX_FRAMES, Clip
from signal_sgn.skeletons.readers.coordinates import MAX_GAP, to_clip
from signal_sgn.skeletons.readers.table_rows import Row, is_frame, number, rows_of

_CLOCK_NAME = re.compile(r"(|#|n|t|id|index|unnamed.*|ms|seconds?|(frame|time).*|t ?[(\[_].*)", re.IGNORECASE)
_AXIS_NAME = re.compile(r".*[xyz]|[xyz].*", re.IGNORECASE)
_UNIT = re.compile(r"\s*[(\[].*[)\]]$")
_MOST_CLOCKS = 3


def parse_table(name: str, content: bytes) -> Clip:
    text = content.decode("utf-8-sig", errors="replace")
    rows, above = rows_of(text), []
    for first in rows:
        if is_frame(first):
            break
        above.append(first)
    else:
        raise InputError("holds no row of numbers")
    header = next((row for row in reversed(above) if sum(map(bool, row.cells)) > len(first.cells) / 2), None)
    frames = _Frames(header, first)
    for row in chain([first], rows):
        frames.add(row)
    if not text.endswith(("\n", "\r")):
        frames.check_last_number()
    return frames.to_clip(name)


class _Frames:
    def __init__(self, header: Row | None, first: Row) -> None:
        self._first, self._names = first, _trimmed(header.cells) if header else []
        self._values: list[np.ndarray] = []
        self._lines: list[int] = []
        self._text: dict[int, tuple[int, str]] = {}  # by column, the first cell that is no number
        self._marks: dict[str, int] = {}  # each decimal mark, and the first line with it
        self._ends: list[str] = []
        self._empty: list[int] = []
        if header and not len(_trimmed(first.cells)) <= len(self._names) <= len(first.cells):
            raise InputError(
                f"line {first.line}: has {len(first.cells)} columns, but its header has {len(self._names)}"
            )

    def add(self, row: Row) -> None:
        line, cells = row
        if not any(cells):
            self._empty += [line] * (len(cells) > 1)
            return
        if len(cells) != len(self._first.cells):
            raise InputError(
                f"line {line}: has {len(cells)} columns, but line {self._first.line} has "
                f"{len(self._first.cells)}" + "; it may be cut off" * (len(cells) < len(self._first.cells))
            )
        if len(self._lines) == MAX_FRAMES:
            raise InputError(f"line {line}: past the limit of {MAX_FRAMES:,} frames")
        values = list(map(number, cells))
        for column in (
            (column for column, value in enumerate(values) if value is None) if None in values else ()
        ):
            self._text.setdefault(column, (line, cells[column]))
        coordinates = "".join(cells[_MOST_CLOCKS:])
        self._marks = {mark: line for mark in ".," if mark in coordinates} | self._marks
        self._values.append(np.array(values, np.float64))
        self._lines.append(line)
        self._ends.append(cells[-1])

    def check_last_number(self) -> None:
        """A file cut inside its last number still has all of its columns, but too few digits."""
        *earlier, last = (len(re.sub(r"^[^.,]*", "", cell)) if cell else -1 for cell in self._ends)
        if len(earlier) > 2 and last < min(earlier) and (last < 0 or len(set(earlier)) == 1):
            raise InputError(f"line {self._lines[-1]}: cut off in its last number")

    def to_clip(self, name: str) -> Clip:
        table = np.array(self._values)
        table = table[:, : len(self._names) or table.shape[1] - (not any(self._ends))]
        clocks = self._count_clocks(table)
        for column, (line, cell) in self._text.items():
            if column >= clocks:
                raise InputError(f"line {line}: {cell!r:.40} in column {column + 1} is not a number")
        if len(self._marks) > 1:
            raise InputError(
                f"line {max(self._marks.values())}: numbers have both points and commas, so one may be a "
                "thousands mark; save them without"
            )
        notes = self._skipped_rows()
        table, lines = self._with_lost_frames(table, clocks)
        clip = to_clip(name, table[:, clocks:], lines)
        return replace(
            clip,
            joint_names=_joint_names(self._names[clocks:]),
            frame_rate=self._frame_rate(table[:, :clocks]),
            notes=clip.notes + notes,
        )

    def _count_clocks(self, table: np.ndarray) -> int:
        """The leading columns that count frames or time."""
        clocks = table.shape[1] % 3
        if not clocks and self._names and all(map(_CLOCK_NAME.fullmatch, self._names[:_MOST_CLOCKS])):
            return _MOST_CLOCKS
        for column, values in enumerate(table.T[:clocks]):
            is_named = self._names and _CLOCK_NAME.fullmatch(self._names[column])
            is_stamp = ":" in self._text.get(column, (0, ""))[1]
            if not (
                is_named
                or is_stamp
                or ((np.diff(values) >= 0).all() and (values[-1] > values[0] or len(values) == 1))
            ):
                raise InputError(
                    f"line {self._first.line}: its {table.shape[1]} columns are not x, y and z for each "
                    f"joint, and column {column + 1} is no frame number or time"
                )
        return clocks

    def _skipped_rows(self) -> tuple[str, ...]:
        """A row of empty cells is a spreadsheet's blank row, or a frame in which nothing was tracked."""
        inside = [line for line in self._empty if line < self._lines[-1]]
        for line, later in zip(inside, inside[MAX_GAP:], strict=False):
            if later == line + MAX_GAP:
                raise InputError(f"line {line}: more than {MAX_GAP} rows on end have only empty cells")
        return tuple(f"{len(inside)} row(s) of empty cells skipped, from line {line}" for line in inside[:1])

    def _with_lost_frames(self, table: np.ndarray, clocks: int) -> tuple[np.ndarray, list[int]]:
        """Where frame numbers skip, the frames between are a gap in tracking."""
        for steps in np.diff(table[:, :clocks], axis=0).T if len(table) > 2 else ():
            if np.median(steps) != 1 or (steps % 1).any():
                continue
            for row in np.flatnonzero((steps < 1) | (steps > MAX_GAP + 1))[:1]:
                raise InputError(
                    f"line {self._lines[row + 1]}: the frame number moves by {steps[row]:g}; "
                    f"frames must be in order, with gaps of at most {MAX_GAP}"
                )
            repeats = np.array([1, *steps], int)
            whole = np.full((repeats.sum(), table.shape[1]), np.nan)
            whole[repeats.cumsum() - 1] = table
            return whole, np.repeat(self._lines, repeats).tolist()
        return table, self._lines

    def _frame_rate(self, clocks: np.ndarray) -> float | None:
        """Only from a time column whose name or range leaves no doubt of its unit."""
        for name, times in zip(self._names, clocks.T, strict=False):
            if re.match(r"time|t\b|t_|sec|ms", name, re.IGNORECASE) and times[-1] > times[0]:
                is_ms = re.search(r"(?<![a-z])ms|milli", name, re.IGNORECASE)
                rate = (len(times) - 1) / (times[-1] - times[0]) * (1000 if is_ms else 1)
                return float(rate) if 5 <= rate <= 1000 else None
        return None


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max(column for column, cell in enumerate(cells) if cell) + 1]


def _joint_names(names: list[str]) -> tuple[str, ...] | None:
    """From a header such as head_x, head_y, head_z. One that names its axes in another order is refused."""
    matches = [match for name in names if (match := _AXIS_NAME.fullmatch(_UNIT.sub("", name)))]
    if not names or len(matches) < len(names):
        return None
    for column, match in enumerate(matches):
        # A name such as x_belly ends in a letter that is not its axis.
        if "xyz"[column % 3] not in (match[0][0].lower(), match[0][-1].lower()):
            raise InputError(
                f"its header has {names[column]!r:.40} where {'xyz'[column % 3]} belongs: "
                "the columns must be x, y and z for each joint in turn"
            )
    return tuple(match[0][:-1] if match[0][-1] in "xX" else match[0][1:] for match in matches[::3])
