"""Collections of clips. A clip is read only when it is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from signal_sgn.skeletons.clips import Clip
from signal_sgn.skeletons.layouts import Layout

Protocol = Literal["ntu60-xsub", "ntu60-xview", "ntu120-xsub", "ntu120-xset"]


@dataclass(frozen=True, slots=True)
class ClipSource:
    name: str
    location: str  # where a user would look for it
    read: Callable[[], Clip]
    subject: int | None = None
    view: int | None = None


@dataclass(frozen=True)
class Dataset:
    """`train` and `test` are the published split. Without one, `test` is empty."""

    description: str
    train: tuple[ClipSource, ...]
    test: tuple[ClipSource, ...] = ()
    class_names: tuple[str, ...] | None = None
    layout: Layout | None = None
    persons: int = 1  # the least that a model of it should read
    protocol: Protocol | None = None
    notes: tuple[str, ...] = ()  # what its reader changed or left out
    is_cached: bool = False  # whether its clips come from the NTU cache, which is cheap to read

    def for_evaluation(self, limit: int | None = None) -> tuple[ClipSource, ...]:
        """The test split, or else every clip; with a limit, that many spread evenly."""
        clips = self.test or self.train
        if limit is None or limit >= len(clips):
            return clips
        return tuple(clips[(2 * index + 1) * len(clips) // (2 * limit)] for index in range(limit))

    def changing(self, change: Callable[[Clip], Clip]) -> "Dataset":
        """With each clip passed through `change` as it is read."""

        def changed(source: ClipSource) -> ClipSource:
            return replace(source, read=lambda: change(source.read()))

        return replace(self, train=tuple(map(changed, self.train)), test=tuple(map(changed, self.test)))

    def for_training(self) -> "Dataset":
        """With every clip cheap to read again."""

        def kept(source: ClipSource) -> ClipSource:
            clip = source.read()
            return replace(source, read=lambda: clip)

        if self.is_cached:
            return self
        return replace(self, train=tuple(map(kept, self.train)), test=tuple(map(kept, self.test)))


def listed(names: Sequence[object], most: int = 3) -> str:
    return ", ".join(map(str, names[:most])) + ", ..." * (len(names) > most)


def summarised(notes: Sequence[str], most: int = 3) -> tuple[str, ...]:
    return (*notes[:most], *[f"and {len(notes) - most:,} more such notes"] * (len(notes) > most))
