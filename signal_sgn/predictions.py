"""What a model said about each clip, whichever program ran it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, slots=True, eq=False)
class Prediction:
    name: str
    label: int | None
    logits: np.ndarray

    @property
    def choice(self) -> int:
        return int(self.logits.argmax())


def score(predictions: Sequence[Prediction]) -> tuple[int, int]:
    """The clips that are right, and the clips that have a label."""
    marks = [p.choice == p.label for p in predictions if p.label is not None]
    return sum(marks), len(marks)


def accuracy(predictions: Sequence[Prediction]) -> float | None:
    right, labelled = score(predictions)
    return right / labelled if labelled else None
