"""A CSV file with one frame a row: x, y and z for each joint in turn, perhaps after a time column."""

import re
from dataclasses import replace
from itertools import chain

import numpy as np

from signal_sgn.errors import InputError
from signal_sgn.skeletons.clips import MAX_FRAMES, Clip
from signal_sgn.skeletons.readers.coordinates import MAX_GAP, to_clip
from signal_sgn.skeletons.readers.table_header import is_clock, named_joints, seconds_in
from signal_sgn.skeletons.readers.table_rows import Row, is_frame, number, rows_of
from signal_sgn.skeletons.sources import listed

_MOST_CLOCKS = 3
_FRAME_RATES = (5, 1000)  # outside these, a time column's unit is in doubt


def parse_table(name: str, content: bytes) -> Clip:
    text = content.decode("utf-8-sig", errors="replace")
    rows, above = rows_of(text), []
    for first in rows:
        if is_frame(first):
            break
        above.append(first.cells)
    else:
        raise InputError("holds no row of numbers")
    # A title is narrower than a header, and a row of units repeats itself.
    wide = [cells for cells in above if sum(map(bool, cells)) > len(first.cells) / 2]
    frames = _Frames(max(wide, key=lambda cells: len(set(cells)), default=[]), first)
    for row in chain([first], rows):
        frames.add(row)
    if not text.endswith(("\n", "\r")):
        frames.check_last_number()
    return frames.to_clip(name)


class _Frames:
    def __init__(self, header: list[str], first: Row) -> None:
        self._first, self._names = first, _trimmed(header)
        if header and not len(_trimmed(first.cells)) <= len(self._names) <= len(first.cells):
            raise InputError(
                f"line {first.line}: has {len(first.cells)} columns, but its header has {len(self._names)}"
            )
        self._joints = named_joints(self._names)
        self._surely_coordinates = (
            self._joints.columns if self._joints else range(_MOST_CLOCKS, len(first.cells))
        )
        self._values: list[np.ndarray] = []
        self._lines: list[int] = []
        self._last_cells: list[str] = []
        self._empty_lines: list[int] = []
        self._text: dict[int, tuple[int, str]] = {}  # by column, the first cell that is no number
        self._marks: dict[str, int] = {}  # each decimal mark, and the first line with it

    def add(self, row: Row) -> None:
        (line, cells), width = row, len(self._first.cells)
        if not any(cells):
            self._empty_lines += [line] * (len(cells) > 1)
            return
        if len(cells) != width:
            cut = "; it may be cut off" * (len(cells) < width)
            raise InputError(
                f"line {line}: has {len(cells)} columns, but line {self._first.line} has {width}{cut}"
            )
        if len(self._lines) == MAX_FRAMES:
            raise InputError(f"line {line}: past the limit of {MAX_FRAMES:,} frames")
        values = list(map(number, cells))
        if None in values:
            self._text = {n: (line, cells[n]) for n in range(width) if values[n] is None} | self._text
        written = "".join([cells[column] for column in self._surely_coordinates])
        self._marks = {mark: line for mark in ".," if mark in written} | self._marks
        self._values.append(np.array(values, np.float64))
        self._lines.append(line)
        self._last_cells.append(cells[-1])

    def check_last_number(self) -> None:
        """A file cut inside its last number still has all of its columns, but too few digits."""
        *earlier, last = (len(re.sub(r"^[^.,]*", "", cell)) if cell else -1 for cell in self._last_cells)
        if len(earlier) > 2 and last < min(earlier) and (last < 0 or len(set(earlier)) == 1):
            raise InputError(f"line {self._lines[-1]}: cut off in its last number")

    def to_clip(self, name: str) -> Clip:
        table = np.array(self._values)
        width = len(self._names) or table.shape[1] - (not any(self._last_cells))
        columns = (
            self._joints.columns if self._joints else list(range(self._count_clocks(table[:, :width]), width))
        )
        others = sorted(set(range(width)) - set(columns))
        clocks = [column for column in others if not self._joints or is_clock(self._names[column])]
        for column, (line, cell) in sorted(self._text.items(), key=lambda item: item[1][0]):
            if column not in others:
                raise InputError(f"line {line}: {cell!r:.40} in column {column + 1} is not a number")
        if len(self._marks) > 1:
            raise InputError(
                f"line {max(self._marks.values())}: numbers have both points and commas, so one may be a "
                "thousands mark; save them without"
            )
        unread = [self._names[column] for column in others if column not in clocks]
        notes = self._skipped_rows() + (f"{len(unread)} column(s) are not read: {listed(unread)}",) * bool(
            unread
        )
        table, lines = self._with_lost_frames(table, clocks)
        clip = to_clip(name, table[:, columns], lines)
        return replace(
            clip,
            joint_names=self._joints.names if self._joints else None,
            frame_rate=self._frame_rate(table, clocks),
            notes=clip.notes + notes,
        )

    def _count_clocks(self, table: np.ndarray) -> int:
        """The leading columns that count frames or time, where no header names the joints."""
        clocks = table.shape[1] % 3
        if not clocks and self._names and all(map(is_clock, self._names[:_MOST_CLOCKS])):
            return _MOST_CLOCKS
        for column, values in enumerate(table.T[:clocks]):
            is_named = self._names and is_clock(self._names[column])
            is_stamp = ":" in self._text.get(column, (0, ""))[1]
            rises = (np.diff(values) >= 0).all() and (values[-1] > values[0] or len(values) == 1)
            if not (is_named or is_stamp or rises):
                raise InputError(
                    f"line {self._first.line}: its {table.shape[1]} columns are not x, y and z for each "
                    f"joint, and column {column + 1} is no frame number or time"
                )
        return clocks

    def _skipped_rows(self) -> tuple[str, ...]:
        """A row of empty cells is a spreadsheet's blank row, or a frame in which nothing was tracked."""
        inside = [line for line in self._empty_lines if line < self._lines[-1]]
        for line, later in zip(inside, inside[MAX_GAP:], strict=False):
            if later == line + MAX_GAP:
                raise InputError(f"line {line}: more than {MAX_GAP} rows on end have only empty cells")
        return tuple(f"{len(inside)} row(s) of empty cells skipped, from line {line}" for line in inside[:1])

    def _with_lost_frames(self, table: np.ndarray, clocks: list[int]) -> tuple[np.ndarray, list[int]]:
        """Where frame numbers skip, the frames between are a gap in tracking."""
        whole_numbers = [
            column
            for column in clocks
            if len(table) > 2 and (table[:, column] == table[:, column].round()).all()
        ]
        for steps in np.diff(table[:, whole_numbers].clip(-(2**53), 2**53), axis=0).T:
            if np.median(steps) != 1:
                continue
            if len(wrong := np.flatnonzero((steps < 1) | (steps > MAX_GAP + 1))):
                raise InputError(
                    f"line {self._lines[wrong[0] + 1]}: the frame number moves by {steps[wrong[0]]:g}; "
                    f"frames must be in order, with gaps of at most {MAX_GAP}"
                )
            repeats = np.array([1, *steps], int)
            whole = np.full((repeats.sum(), table.shape[1]), np.nan)
            whole[repeats.cumsum() - 1] = table
            return whole, np.repeat(self._lines, repeats).tolist()
        return table, self._lines

    def _frame_rate(self, table: np.ndarray, clocks: list[int]) -> float | None:
        for column in clocks if self._names else ():
            if (unit := seconds_in(self._names[column])) and table[-1, column] > table[0, column]:
                rate = (len(table) - 1) / (table[-1, column] - table[0, column]) / unit
                return float(rate) if _FRAME_RATES[0] <= rate <= _FRAME_RATES[1] else None
        return None


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((column + 1 for column, cell in enumerate(cells) if cell), default=0)]
