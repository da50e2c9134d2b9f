"""A long recording as overlapping clips."""

from dataclasses import dataclass, replace

from signal_sgn.errors import InputError
from signal_sgn.skeletons.sources import ClipSource, Dataset
from signal_sgn.skeletons.task import Task

_HOPS_IN_A_WINDOW = 4


@dataclass(frozen=True)
class Windows:
    """Sizes are in frames. The last window ends with the recording, so that no frame is left out."""

    dataset: Dataset
    starts: tuple[int, ...]
    size: int
    hop: int
    frame_rate: float


def slide(
    dataset: Dataset, task: Task, seconds: float, hop_seconds: float | None, frame_rate: float | None
) -> Windows:
    source, *others = (*dataset.train, *dataset.test)
    if others:
        raise InputError(
            f"{dataset.description}: --window takes one recording, not {len(others) + 1:,} clips"
        )
    # The whole recording shows which way is up, even if the body bends or lies in one window.
    whole = replace(task.load(source), label=None, up=task.up)
    rate, frames = frame_rate or whole.frame_rate, len(whole.xyz)
    if rate is None:
        raise InputError(
            f"{source.location}: has no time column in seconds, so give its frame rate with --fps"
        )
    if not 1.5 <= seconds * rate < frames + 0.5:
        raise InputError(
            f"{source.location}: a window of {seconds:g} s at {rate:g} frames a second must hold "
            f"from 2 frames to the recording's {frames:,}"
        )
    size = max(round(seconds * rate), 2)
    if hop_seconds and hop_seconds > seconds:
        raise InputError("--hop must not be longer than --window, or frames would be left out")
    hop = max(round(hop_seconds * rate if hop_seconds else size / _HOPS_IN_A_WINDOW), 1)
    starts = (*range(0, frames - size, hop), max(frames - size, 0))

    def window_at(start: int) -> ClipSource:
        name = f"{source.name} at {start / rate:.2f} s"
        part = whole.xyz[start : start + size]
        return ClipSource(name, source.location, lambda: replace(whole, name=name, xyz=part, notes=()))

    sources = tuple(map(window_at, starts))
    return Windows(
        Dataset(dataset.description, sources, notes=dataset.notes + whole.notes), starts, size, hop, rate
    )
