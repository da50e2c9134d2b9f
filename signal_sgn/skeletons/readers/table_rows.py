"""The rows of a CSV file, as spreadsheets and scripts in any locale write them."""

import csv
import math
import re
import statistics
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from signal_sgn.errors import InputError

_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
_FEWEST_COLUMNS = 6  # two joints
_SAMPLED_LINES = 100


class Row(NamedTuple):
    line: int
    cells: list[str]


def number(cell: str) -> float | None:
    """NaN for a missing value, and None for text."""
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan if cell.lower() in _MISSING else None


def rows_of(text: str) -> Iterator[Row]:
    """Every row with cells, even if they are all empty."""
    if "\0" in text:
        raise InputError("not UTF-8 text; save it as CSV in UTF-8")
    lines = re.split(r"\r\n?|\n", text)
    delimiter = _delimiter(list(islice(filter(str.strip, lines), _SAMPLED_LINES)))
    for line, content in enumerate(lines, start=1):
        try:
            # Line by line, so that a stray quote cannot swallow the rows below it.
            cells = next(csv.reader([content.strip(" ")], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"line {line}: {error}") from error
        if cells:
            yield Row(line, [cell.strip() for cell in cells])


def is_frame(row: Row) -> bool:
    """Whether it is numbers, and so neither a title nor a header. A damaged frame is still a frame."""
    values = [number(cell) for cell in row.cells if cell]
    numbers = [value for value in values if value is not None]
    # pandas and spreadsheets number the columns that have no names.
    if len(numbers) >= _FEWEST_COLUMNS and row.cells[-1].isdecimal():
        start = int(row.cells[-1]) - len(numbers) + 1
        if start in (0, 1) and numbers == list(range(start, start + len(numbers))):
            return False
    return len(numbers) == len(values) > 0 or len(numbers) >= max(_FEWEST_COLUMNS - 1, len(values) / 2)


def _delimiter(lines: list[str]) -> str:
    """A comma may be a decimal mark, so it is tried after the others."""
    widest = sorted(lines, key=len)[-3:]
    counts = {mark: statistics.median_high([line.count(mark) for line in widest] or [0]) for mark in ";\t|, "}
    return next((mark for mark, count in counts.items() if count >= _FEWEST_COLUMNS - 1), ",")
