"""layout.json, the one file that a user writes beside their clips."""

from typing import Any, Self

from pydantic import Field, model_validator

from signal_sgn.errors import InputError
from signal_sgn.record import Record
from signal_sgn.skeletons.layouts import LAYOUT_BY_JOINT_COUNT, Layout, plain_name
from signal_sgn.skeletons.posture import Axis
from signal_sgn.skeletons.readers.json_clip import load_json

NAME = "layout.json"


class LayoutFile(Record):
    joint_names: tuple[str, ...] = ()
    parents: tuple[int | str | None, ...] = ()  # names, or positions from 0; null or -1 at a root
    up: Axis | None = None
    frame_rate: float | None = Field(default=None, gt=0)
    name: str = "own"

    @model_validator(mode="after")
    def _describes_a_tree(self) -> Self:
        self.layout()
        return self

    def layout(self) -> Layout | None:
        if not self.joint_names and not self.parents:
            return None
        positions: dict[Any, int] = {plain_name(name): n for n, name in enumerate(self.joint_names)}
        if len(positions) < len(self.joint_names):
            raise InputError("two joints have the same name")
        parents = []
        for parent in self.parents:
            if isinstance(parent, str) and parent and plain_name(parent) not in positions:
                raise InputError(f"the parent {parent!r:.40} is not among the joint names")
            parents.append(parent if isinstance(parent, int) else positions.get(plain_name(parent or ""), -1))
        if -1 not in parents:
            raise InputError("no joint is a root: parents count from 0, and a root's is -1 or null")
        layout = Layout(name=self.name, joint_names=self.joint_names, parents=tuple(parents))
        known = LAYOUT_BY_JOINT_COUNT.get(layout.joints)
        return known if known and known.changed(name=self.name) == layout else layout


def parse_layout_file(content: bytes) -> LayoutFile:
    return LayoutFile.model_validate(load_json(content))
