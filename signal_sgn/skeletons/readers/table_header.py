"""What a CSV file's header says about its columns."""

import re
from collections import defaultdict
from typing import NamedTuple

from signal_sgn.errors import InputError

_CLOCK = re.compile(r"|#|n|t|id|index|unnamed.*|ms|seconds?|(frame|time).*|t ?[(\[_].*", re.IGNORECASE)
_UNIT = re.compile(r"\s*[(\[][a-z ]*[)\]]$", re.IGNORECASE)


class NamedJoints(NamedTuple):
    names: tuple[str, ...]
    columns: list[int]  # of x, y and z for each in turn


def is_clock(name: str) -> bool:
    return bool(_CLOCK.fullmatch(name))


def seconds_in(name: str) -> float | None:
    """The unit of a time column."""
    if not re.match(r"time|t\b|t_|sec|ms", name, re.IGNORECASE):
        return None
    return 0.001 if re.search(r"(?<![a-z])ms|milli", name, re.IGNORECASE) else 1


def named_joints(header: list[str]) -> NamedJoints | None:
    """From names such as head_x or X3. None if they do not tell the axes apart."""
    names = [_UNIT.sub("", name).lower() for name in header]
    joints = max((_by_joint(names, axis_first) for axis_first in (False, True)), key=len)
    if len(joints) < 2 or any(len(columns) > 1 for axes in joints.values() for columns in axes.values()):
        return None
    for joint, axes in joints.items():
        for axis in set("xyz") - set(axes):
            raise InputError(f"its header has no {axis} column for {joint.strip(' ._-')!r:.40}")
    x, y, z = (sorted(joints, key=lambda joint: joints[joint][axis]) for axis in "xyz")
    if not x == y == z:
        raise InputError("its header has the joints in one order for one axis, and in another for the next")
    return NamedJoints(tuple(x), [joints[joint][axis][0] for joint in x for axis in "xyz"])


def _by_joint(names: list[str], axis_first: bool) -> dict[str, dict[str, list[int]]]:
    """A name that is alone, such as "activity", only happens to have an axis's letter."""
    joints: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for column, name in enumerate(names):
        axis, joint = (name[:1], name[1:]) if axis_first else (name[-1:], name[:-1])
        if axis in ("x", "y", "z"):
            joints[joint][axis].append(column)
    return {joint: axes for joint, axes in joints.items() if len(axes) > 1}
