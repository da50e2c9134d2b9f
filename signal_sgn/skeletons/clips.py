"""One recording of a skeleton, and the reading of one from a file's bytes."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np

from signal_sgn.errors import InputError

MAX_CLIP_BYTES = 64 * 2**20
MAX_COORDINATE = 1e9
MAX_PERSONS = 2
MAX_CLASSES = 10_000


@dataclass(frozen=True, eq=False)
class Clip:
    name: str
    xyz: np.ndarray  # float64 [frames, persons, joints, 3]
    label: int | None  # from 0

    @property
    def digest(self) -> int:
        """64 bits that are equal for clips whose coordinates are, whatever their names or file formats."""
        present = self.xyz[:, self.xyz.any(axis=(0, 2, 3))].astype("<f4") + np.float32(0)  # -0 becomes 0
        return int.from_bytes(
            hashlib.blake2b(present.tobytes(), digest_size=8).digest(), "little", signed=True
        )


def parse_clip(name: str, content: bytes) -> Clip:
    """Read NW-UCLA's JSON form: "skeletons", and a "label" from 1 if the class is known."""
    if not content.strip():
        raise InputError("the file is empty")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"cut off or not JSON ({error})") from error
    if not isinstance(document, dict) or "skeletons" not in document:
        raise InputError('not a skeleton clip: it has no "skeletons" entry')
    return Clip(name, _coordinates(document["skeletons"]), _label(document.get("label")))


def _coordinates(skeletons: object) -> np.ndarray:
    try:
        xyz = np.array(skeletons, dtype=np.float64)
    except (ValueError, TypeError, OverflowError) as error:
        cause = f" ({error!s:.60})" if "convert" in str(error) else ""
        raise InputError(
            f"every frame must hold the same number of joints, each three numbers{cause}"
        ) from error
    if xyz.size == 0:
        raise InputError("the clip has no frames")
    if xyz.ndim not in (3, 4) or xyz.shape[-1] != 3:
        raise InputError(
            f"coordinates have shape {list(xyz.shape)}, not [frames, joints, 3] "
            "or [frames, persons, joints, 3]"
        )
    if xyz.ndim == 3:
        xyz = xyz[:, None]
    if xyz.shape[1] > MAX_PERSONS:
        raise InputError(f"{xyz.shape[1]} persons is past the limit of {MAX_PERSONS}")
    unusable = np.argwhere(~(np.abs(xyz) <= MAX_COORDINATE))
    if len(unusable):
        frame, _, joint, _ = unusable[0]
        value = xyz[tuple(unusable[0])]
        cause = "NaN or missing" if np.isnan(value) else f"{value:g}, past the limit of {MAX_COORDINATE:g}"
        raise InputError(f"a coordinate of joint {joint + 1} in frame {frame + 1} is {cause}")
    return xyz


def _label(label: object) -> int | None:
    if label is None:
        return None
    try:
        number = float(str(label))
    except ValueError:
        number = 0.0
    if not (number.is_integer() and 1 <= number <= MAX_CLASSES):
        raise InputError(f"the label must be a whole number from 1 to {MAX_CLASSES:,}, not {label!r:.40}")
    return int(number) - 1
