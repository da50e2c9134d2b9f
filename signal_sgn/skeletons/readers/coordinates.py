"""From an array of numbers to a clip: its shape is checked, and short gaps in tracking are filled."""

from collections.abc import Sequence

import numpy as np

from signal_sgn.errors import InputError
from signal_sgn.skeletons.clips import MAX_COORDINATE, MAX_FRAMES, MAX_PERSONS, Clip
from signal_sgn.skeletons.layouts import MAX_JOINTS

MAX_GAP = 10  # frames
# A joint that never comes this near the origin, as a share of the body's size, did not move there.
_NEAR_ORIGIN = 0.25


def to_clip(name: str, values: np.ndarray, lines: Sequence[int] = ()) -> Clip:
    """`lines` has each frame's line in its file, for messages."""

    def place(frame: int) -> str:
        return f"line {lines[frame]}" if lines else f"frame {frame + 1}"

    xyz = _shaped(values)
    for frame, _, joint, axis in np.argwhere(np.abs(xyz) > MAX_COORDINATE)[:1]:
        raise InputError(
            f"{place(frame)}: {'xyz'[axis]} of joint {joint + 1} is past the limit of {MAX_COORDINATE:g}"
        )
    missing = _untracked(xyz)
    for person, joint in np.argwhere(missing.any(axis=0)):
        known = np.flatnonzero(~missing[:, person, joint])
        edges = np.array([-1, *known, len(xyz)])
        start, length = edges[np.diff(edges).argmax()] + 1, np.diff(edges).max() - 1
        if length > MAX_GAP or not len(known):
            raise InputError(
                f"{place(start)}: joint {joint + 1} is NaN, missing or zero for {length} frame(s) "
                f"of {len(xyz)}; only gaps of up to {MAX_GAP} frames beside a tracked one are filled"
            )
        for track in xyz[:, person, joint].T:
            track[:] = np.interp(np.arange(len(xyz)), known, track[known])
    frames = np.flatnonzero(missing.any(axis=(1, 2)))
    notes = [f"tracking gaps filled in {len(frames)} frame(s), from {place(first)}" for first in frames[:1]]
    return Clip(name, xyz, None, notes=tuple(notes))


def _shaped(values: np.ndarray) -> np.ndarray:
    if values.size == 0:
        raise InputError("the clip has no frames")
    is_flat = values.ndim == 2 and values.shape[1] % 3 == 0 and values.shape[1] > 3
    xyz = values.reshape(len(values), -1, 3) if is_flat else values
    if xyz.ndim not in (3, 4) or xyz.shape[-1] != 3:
        raise InputError(
            f"coordinates have shape {list(values.shape)}, not [frames, joints, 3] "
            "or [frames, persons, joints, 3]"
        )
    xyz = xyz[:, None] if xyz.ndim == 3 else xyz
    limits = {"frames": MAX_FRAMES, "persons": MAX_PERSONS, "joints": MAX_JOINTS}
    for size, (what, limit) in zip(xyz.shape, limits.items(), strict=False):
        if size > limit:
            raise InputError(f"{size:,} {what} is past the limit of {limit:,}")
    return np.array(xyz, np.float64, order="C")


def _untracked(xyz: np.ndarray) -> np.ndarray:
    """[frames, persons, joints]. Trackers write NaN or zeros for what they have lost."""
    missing, is_zero = np.isnan(xyz).any(axis=-1), ~xyz.any(axis=-1)
    if is_zero.any():
        size = np.nan_to_num(np.ptp(xyz, axis=2)).max(axis=-1)
        distances = np.where(is_zero | missing, np.inf, np.abs(xyz).max(axis=-1)).min(axis=0)
        is_far = distances > _NEAR_ORIGIN * np.median(size, axis=0)[:, None]
        nobody = np.all(is_zero, axis=2, keepdims=True)
        # A second person may come and go, and a joint that is always zero is the origin.
        lost = np.where(nobody, np.arange(xyz.shape[1])[:, None] == 0, is_zero & is_far)
        missing |= lost & np.isfinite(distances)
    return missing
