"""Joint layouts: which joints a skeleton has, and how bones join them."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from signal_sgn.record import Record

MAX_JOINTS = 256


def tidy_name(name: str) -> str:
    """macOS stores accents apart from their letters, and a file's name need not be valid text."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode()).strip()


def plain_name(name: str) -> str:
    """Equal for names that differ only in case, or in spaces, dots, hyphens and underscores."""
    return re.sub(r"[\s._-]+", " ", tidy_name(name).casefold()).strip()


class Layout(Record):
    name: str
    joint_names: tuple[str, ...] = Field(min_length=2, max_length=MAX_JOINTS)
    parents: tuple[int, ...]  # from 0, with -1 at a root

    @model_validator(mode="after")
    def _is_a_tree(self) -> Self:
        if len(self.parents) != self.joints:
            raise ValueError(f"{self.joints} joint names but {len(self.parents)} parents")
        if not all(-1 <= parent < self.joints for parent in self.parents):
            raise ValueError(f"parents must lie between -1 and {self.joints - 1}")
        for start, name in enumerate(self.joint_names):
            joint = start
            for _ in self.parents:
                joint = self.parents[joint] if joint >= 0 else joint
            if joint >= 0:
                raise ValueError(f"the parents of {name} form a loop")
        return self

    @property
    def joints(self) -> int:
        return len(self.joint_names)

    @property
    def bones(self) -> set[frozenset[int]]:
        return {frozenset(bone) for bone in enumerate(self.parents) if bone[1] >= 0}

    def order_of(self, names: Sequence[str]) -> list[int] | None:
        """Where each of this layout's joints is among `names`, if they are the same joints."""
        positions = {plain_name(name): position for position, name in enumerate(names)}
        order = [positions.get(plain_name(name), -1) for name in self.joint_names]
        return order if sorted(order) == list(range(len(names))) else None

    def bone_origins(self) -> np.ndarray:
        """Each joint's parent, with a root as its own, so that its bone is zero."""
        return np.array([joint if parent < 0 else parent for joint, parent in enumerate(self.parents)])

    def normalised_adjacency(self) -> np.ndarray:
        """D^-1/2 (A + I) D^-1/2, as in section III-B of the paper."""
        adjacency = np.eye(self.joints)
        adjacency[np.arange(self.joints), self.bone_origins()] = 1
        adjacency = np.maximum(adjacency, adjacency.T)
        degree = adjacency.sum(axis=0)
        return adjacency / np.sqrt(np.outer(degree, degree))


_LIMBS = tuple(
    f"{side} {part}"
    for parts in (("shoulder", "elbow", "wrist", "hand"), ("hip", "knee", "ankle", "foot"))
    for side in ("left", "right")
    for part in parts
)

KINECT_V1 = Layout(
    name="kinect-v1",
    joint_names=("hip centre", "spine", "shoulder centre", "head", *_LIMBS),
    parents=(1, 2, -1, 2, 2, 4, 5, 6, 2, 8, 9, 10, 0, 12, 13, 14, 0, 16, 17, 18),
)

KINECT_V2 = Layout(
    name="kinect-v2",
    joint_names=(
        *("spine base", "spine middle", "neck", "head", *_LIMBS),
        *("spine shoulder", "left hand tip", "left thumb", "right hand tip", "right thumb"),
    ),
    parents=(1, 20, 20, 2, 20, 4, 5, 6, 20, 8, 9, 10, 0, 12, 13, 14, 0, 16, 17, 18, -1, 22, 7, 24, 11),
)

LAYOUT_BY_JOINT_COUNT = {layout.joints: layout for layout in (KINECT_V1, KINECT_V2)}
