"""One recording of a skeleton."""

import hashlib
from dataclasses import dataclass

import numpy as np

from signal_sgn.skeletons.posture import Axis

MAX_CLIP_BYTES = 256 * 2**20
MAX_FRAMES = 2_000_000
MAX_COORDINATE = 1e9
MAX_PERSONS = 2
MAX_CLASSES = 10_000


@dataclass(frozen=True, eq=False)
class Clip:
    name: str
    xyz: np.ndarray  # float64 [frames, persons, joints, 3]
    label: int | None  # from 0
    up: Axis | None = None  # these three only where the file or its user says so
    joint_names: tuple[str, ...] | None = None
    frame_rate: float | None = None
    notes: tuple[str, ...] = ()  # what its reader changed

    @property
    def digest(self) -> int:
        """64 bits that are equal for clips whose coordinates are, whatever their names or file formats."""
        persons = [person for person in range(self.xyz.shape[1]) if self.xyz[:, person].any()]
        present = self.xyz.take(persons, axis=1).astype("<f4") + np.float32(0)  # -0 becomes 0
        return int.from_bytes(
            hashlib.blake2b(present.tobytes(), digest_size=8).digest(), "little", signed=True
        )
