"""Random views of a training clip."""

import numpy as np
from pydantic import Field

from signal_sgn.record import Record
from signal_sgn.skeletons.task import interpolate


class Augmentation(Record):
    pitch_degrees: float = Field(default=30, ge=0, le=180)  # about x
    yaw_degrees: float = Field(default=60, ge=0, le=180)  # about y, which is up
    crop: float = Field(default=0.1, ge=0, lt=0.5)  # the most that is cut from each end, as a share
    jitter: float = Field(default=0.25, ge=0, le=0.5)  # how far a frame may move, in frame intervals

    def draw(self, xyz: np.ndarray, frames: int, rng: np.random.Generator) -> np.ndarray:
        """[any, persons, joints, 3] -> float32 [frames, persons, joints, 3]"""
        start, stop = rng.uniform(0, self.crop), 1 - rng.uniform(0, self.crop)
        spacing = (np.arange(frames) + rng.uniform(-self.jitter, self.jitter, frames)) / (frames - 1)
        poses = interpolate(xyz, start + (stop - start) * spacing.clip(0, 1))
        pitch, yaw = np.radians(rng.uniform(-1, 1, 2) * (self.pitch_degrees, self.yaw_degrees))
        # No centring is needed: min-max normalisation removes any translation.
        return (poses @ rotation(pitch, yaw).T).astype(np.float32)


def rotation(pitch: float, yaw: float) -> np.ndarray:
    """Turn about y, then about x, by angles in radians."""
    about_x = [[1, 0, 0], [0, np.cos(pitch), -np.sin(pitch)], [0, np.sin(pitch), np.cos(pitch)]]
    about_y = [[np.cos(yaw), 0, np.sin(yaw)], [0, 1, 0], [-np.sin(yaw), 0, np.cos(yaw)]]
    return np.array(about_x) @ np.array(about_y)
