"""What a model reads and what it answers, and the preparation of clips to match."""

from typing import Literal

import numpy as np
from pydantic import Field

from signal_sgn.errors import InputError, blaming
from signal_sgn.record import Record
from signal_sgn.skeletons.clips import MAX_CLASSES, MAX_PERSONS, Clip
from signal_sgn.skeletons.layouts import Layout
from signal_sgn.skeletons.sources import ClipSource, Protocol

MAX_FRAMES = 1024


class Task(Record):
    layout: Layout
    class_names: tuple[str, ...] = Field(min_length=2, max_length=MAX_CLASSES)
    persons: int = Field(default=1, ge=1, le=MAX_PERSONS)
    frames: int = Field(default=16, ge=2, le=MAX_FRAMES)
    resampling: Literal["linear"] = "linear"
    protocol: Protocol | None = None  # the split of NTU RGB+D that it was trained on

    def load(self, source: ClipSource) -> Clip:
        """Read a clip, check that it suits this task, and give an absent person zeros."""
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
        if persons == self.persons:
            return clip
        absent = ((0, 0), (0, self.persons - persons), (0, 0), (0, 0))
        return Clip(clip.name, np.pad(clip.xyz, absent), clip.label)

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
