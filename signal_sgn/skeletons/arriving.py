"""Rows of text as poses, each as soon as it has arrived."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import BinaryIO

import numpy as np

from signal_sgn.errors import InputError, blaming
from signal_sgn.skeletons import fitting
from signal_sgn.skeletons.clips import Clip
from signal_sgn.skeletons.readers.cells import TEXT, groups_thousands, number
from signal_sgn.skeletons.readers.table_header import header_of
from signal_sgn.skeletons.sources import listed
from signal_sgn.skeletons.table_rows import cells_of, delimiter_of
from signal_sgn.skeletons.task import Task

_LONGEST_LINE = 2**20


def poses_in(stream: BinaryIO, task: Task) -> Iterator[np.ndarray | None]:
    """A row is a frame, and an empty one is nobody. A header, if there is one, names the columns."""
    columns, width, delimiter = None, 0, ","
    decimal_marks: set[str] = set()
    for line in count(1):
        if not (written := stream.readline(_LONGEST_LINE)):
            return
        with blaming(f"standard input, line {line}"):
            if len(written) == _LONGEST_LINE:
                raise InputError(f"is past the limit of {_LONGEST_LINE:,} bytes")
            text = written.decode("utf-8-sig", errors="replace").rstrip("\r\n")
            delimiter = delimiter_of([text]) if columns is None else delimiter
            cells = cells_of(text, delimiter)
            if columns is None and any(cells):
                is_header = None in map(number, cells)
                columns, width = _named(cells, task) if is_header else _bare(len(cells), task), len(cells)
                if is_header:
                    continue
            pose = _pose(cells, columns, width, decimal_marks) if columns is not None and any(cells) else None
        yield pose


def _pose(cells: list[str], columns: np.ndarray, width: int, decimal_marks: set[str]) -> np.ndarray:
    if len(cells) != width:
        raise InputError(f"has {len(cells)} values, and the first row had {width}")
    read = _ungrouped([cells[column] for column in columns.ravel().tolist()], decimal_marks)
    with suppress(ValueError):
        return np.reshape(list(map(float, read)), columns.shape)
    if None in (values := list(map(number, read))):
        column = columns.flat[values.index(None)]
        raise InputError(f"{cells[column]!r:.40} in column {column + 1} is not a number")
    return np.array(values, np.float64).reshape(columns.shape)


def _ungrouped(cells: list[str], decimal_marks: set[str]) -> list[str]:
    """A mark that any row has shown to be decimal stays so, since one row can look grouped by chance."""
    for mark in ",.":
        if mark not in decimal_marks and mark in "".join(cells):
            if groups_thousands(np.array([cells], TEXT), mark):
                cells = [cell.replace(mark, "") for cell in cells]
            else:
                decimal_marks.add(mark)
    if len(decimal_marks) > 1:
        raise InputError(
            "numbers have both points and commas, so one may be a thousands mark; write them without"
        )
    return cells


def _bare(width: int, task: Task) -> np.ndarray:
    joints = task.layout.joints
    if width % joints or not task.dimensions <= width // joints <= 4:
        raise InputError(
            f"has {width} values, but the model reads {task.dimensions} for each of {joints} joints "
            f"({task.layout.name}), with or without a confidence; name any other columns in a header"
        )
    return np.arange(width).reshape(joints, -1)


def _named(cells: list[str], task: Task) -> np.ndarray:
    """For each of the model's joints, its columns."""
    if not (header := header_of([cells])) or len(header.joints) < 2:
        raise InputError("is neither numbers nor a header that names each joint's axes, as in head_x")
    channels = [c for c in header.channels if all(c in own for own in header.joints.values())]
    if task.dimensions == 3 and "z" not in channels:
        raise InputError("names no z, but the model reads 3D")
    channels = [c for c in channels if c != "z" or task.dimensions == 3]
    columns = np.array([[own[channel] for channel in channels] for own in header.joints.values()])
    named = Clip("", columns[None, None], None, joint_names=tuple(joint for _, joint in header.joints))
    columns = fitting.with_joints(named, task.layout).xyz[0, 0]
    if unread := [name for column, name in enumerate(cells) if column not in columns]:
        warnings.warn(
            f"each row is one frame, and these columns are not read: {listed(unread)}", stacklevel=1
        )
    return columns
