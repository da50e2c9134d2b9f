"""Which way is up, and how to tell it from a skeleton of any layout.

A model remembers how high each joint stood in training. Weighting a pose's joints by those heights gives
the direction in which that body is upright.
"""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]

# Rotations that take each axis to +y. None is a mirror.
_TO_Y = {
    "y": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "z": ((1, 0, 0), (0, 0, 1), (0, -1, 0)),
    "x": ((0, -1, 0), (1, 0, 0), (0, 0, 1)),
    "-y": ((1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "-z": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "-x": ((0, 1, 0), (-1, 0, 0), (0, 0, 1)),
}
_LEAST_UPRIGHT = 0.5  # the cosine of 60 degrees
_LEAST_LIKENESS = 0.5  # below this, a pose is too unlike the heights to say anything
_CLEARLY_LONGER = 2


def turn(source: Axis, target: Axis = "y") -> np.ndarray:
    """Row vectors with `source` up, times this, have `target` up."""
    return np.array(_TO_Y[source], float).T @ _TO_Y[target]


def mean_pose(xyz: np.ndarray) -> np.ndarray:
    """The first person's [joints, 3], centred and of unit size."""
    pose = xyz[:, 0].sum(axis=0)
    pose -= pose.sum(axis=0) / len(pose)
    return pose / (np.vdot(pose, pose) ** 0.5 or 1)


def learn(
    poses: np.ndarray, joint_names: Sequence[str], declared: Axis | None
) -> tuple[Axis, tuple[float, ...] | None]:
    """The up axis of many mean poses, and the joints' heights if the poses agree on any."""
    typical = np.median(poses, axis=0)
    spans = np.linalg.norm(typical, axis=0)
    axis = int(spans.argmax()) if spans.max() > _CLEARLY_LONGER * spans[1] else 1
    heads = [joint for joint, name in enumerate(joint_names) if "head" in name.lower()]
    up = declared or get_args(Axis)[axis + 3 * int(typical[heads, axis].sum() < 0)]
    heights = (typical @ turn(up))[:, 1]
    size = np.linalg.norm(heights)
    return up, tuple((heights / size).round(3).tolist()) if size >= _LEAST_LIKENESS else None


def other_up(xyz: np.ndarray, heights: Sequence[float], expected: Axis) -> Axis | None:
    """The axis along which this body stands, if that is clearly not the one expected."""
    direction = heights @ mean_pose(xyz)
    likeness = np.linalg.norm(direction)
    if likeness < _LEAST_LIKENESS or direction @ _TO_Y[expected][1] >= _LEAST_UPRIGHT * likeness:
        return None
    return max(get_args(Axis), key=lambda axis: direction @ _TO_Y[axis][1])
