"""What a model reads and what it answers, and the preparation of clips to match."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from signal_sgn.errors import InputError, blaming
from signal_sgn.record import Record
from signal_sgn.skeletons import posture
from signal_sgn.skeletons.clips import MAX_CLASSES, MAX_PERSONS, Clip
from signal_sgn.skeletons.layouts import Layout
from signal_sgn.skeletons.sources import ClipSource, Protocol

MAX_STEPS = 1024


class Task(Record):
    layout: Layout
    class_names: tuple[str, ...] = Field(min_length=2, max_length=MAX_CLASSES)
    persons: int = Field(default=1, ge=1, le=MAX_PERSONS)
    frames: int = Field(default=16, ge=2, le=MAX_STEPS)
    resampling: Literal["linear"] = "linear"
    protocol: Protocol | None = None  # the split of NTU RGB+D that it was trained on
    up: posture.Axis = "y"
    heights: tuple[float, ...] | None = None  # of the joints in training, which tell a clip's up axis

    @model_validator(mode="after")
    def _has_a_height_for_each_joint(self) -> Self:
        if self.heights is not None and len(self.heights) != self.layout.joints:
            raise ValueError(f"{len(self.heights)} heights for {self.layout.joints} joints")
        return self

    def reads_like(self, other: "Task") -> bool:
        """Whether both take the same input and give the same classes."""
        return self.changed(heights=None) == other.changed(heights=None)

    def load(self, source: ClipSource) -> Clip:
        """Read a clip and check it. Give it this task's joint order and up axis, and zeros for nobody."""
        clip = source.read()
        _, persons, joints, _ = clip.xyz.shape
        with blaming(source.location):
            if joints != self.layout.joints:
                raise InputError(
                    f"has {joints} joints, but the model reads {self.layout.joints} ({self.layout.name})"
                )
            if persons > self.persons:
                raise InputError(f"has {persons} persons, but the model reads {self.persons}")
            if clip.label is not None and clip.label >= len(self.class_names):
                raise InputError(
                    f"has label {clip.label + 1}, but the model knows {len(self.class_names)} classes"
                )
            xyz = self._upright(self._in_order(clip), clip.up)
        if persons < self.persons:
            xyz = np.pad(xyz, ((0, 0), (0, self.persons - persons), (0, 0), (0, 0)))
        return replace(clip, xyz=xyz, joint_names=None)

    def _in_order(self, clip: Clip) -> np.ndarray:
        order = self.layout.order_of(clip.joint_names) if clip.joint_names else None
        return clip.xyz[:, :, order] if order else clip.xyz

    def _upright(self, xyz: np.ndarray, declared: posture.Axis | None) -> np.ndarray:
        if declared:
            return xyz if declared == self.up else xyz @ posture.turn(declared, self.up)
        if self.heights and (found := posture.other_up(xyz, self.heights, self.up)):
            raise InputError(
                f"the body stands along {found}, but the model's up axis is {self.up}; give --up={found} "
                f"to turn it, or --up={self.up} if the person is lying or upside down"
            )
        return xyz

    def resample(self, clip: Clip) -> np.ndarray:
        """The model's input, float32 [frames, persons, joints, 3], evenly spaced from first frame to last."""
        return interpolate(clip.xyz, np.arange(self.frames) / (self.frames - 1)).astype(np.float32)


def interpolate(xyz: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The poses at `moments`, which run from 0 at the first frame to 1 at the last."""
    position = moments * (len(xyz) - 1)
    before = position.astype(int)
    after = np.minimum(before + 1, len(xyz) - 1)
    # This form returns a still pose exactly, so rounding is never mistaken for motion.
    return xyz[before] + (xyz[after] - xyz[before]) * (position - before)[:, None, None, None]
