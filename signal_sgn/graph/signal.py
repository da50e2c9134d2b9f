"""What travels along an edge."""

from dataclasses import dataclass
from enum import StrEnum
from math import prod


class Carries(StrEnum):
    SPIKES = "spikes"
    COUNTS = "spike counts"  # a sum of spike trains
    REAL = "real values"  # graded integers, once lowered


@dataclass(frozen=True)
class Signal:
    steps: int
    joints: int
    channels: int
    trains: int = 0  # how many spike trains are summed in it; 0 for real values

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.steps, self.joints, self.channels

    @property
    def cells(self) -> int:
        return prod(self.shape)

    @property
    def width(self) -> int:
        """The values in one step."""
        return self.joints * self.channels

    @property
    def carries(self) -> Carries:
        return {0: Carries.REAL, 1: Carries.SPIKES}.get(self.trains, Carries.COUNTS)
