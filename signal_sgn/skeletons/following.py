"""One person's poses as they arrive, fitted to a model. Unlike `tracking`, it never looks ahead."""

import warnings
from typing import Any

import numpy as np

from signal_sgn.errors import InputError
from signal_sgn.skeletons import fitting, posture
from signal_sgn.skeletons.clips import MAX_COORDINATE, Clip
from signal_sgn.skeletons.task import Task
from signal_sgn.skeletons.tracking import BRIEF_SECONDS
from signal_sgn.skeletons.tracking.gaps import MIN_CONFIDENCE, has_body
from signal_sgn.skeletons.tracking.markers import without_markers

_CHECKED_POSES = 30


class Follower:
    def __init__(self, task: Task, frame_rate: float, up: posture.Axis | None) -> None:
        self._task, self._up, self._patience = task, up, BRIEF_SECONDS * frame_rate
        self._turn = posture.turn(up, task.up) if up else None
        self._last: np.ndarray | None = None
        self._lost, self._first = 0, list[np.ndarray]()

    def follow(self, given: Any) -> np.ndarray | None:
        """[joints, 3], or None once the person has left."""
        pose = None if given is None else self._points(given)
        if pose is not None and np.count_nonzero(np.isnan(pose)):
            pose = self._completed(pose)
        if pose is None or not np.count_nonzero(pose != pose[0]):
            self._lost += 1
            self._last = None if self._lost > self._patience else self._last
            return self._last
        self._last, self._lost = pose, 0
        if len(self._first) < _CHECKED_POSES:
            self._check(pose)
        return pose

    def _points(self, given: Any) -> np.ndarray | None:
        """With NaN for a joint that is lost."""
        joints, axes = self._task.layout.joints, self._task.dimensions
        try:
            values = np.array(given, np.float64)
        except (TypeError, ValueError) as error:
            raise InputError("a pose must be an array of numbers, or None for nobody") from error
        if not values.size:
            return None
        if values.ndim != 2 or len(values) != joints or not axes <= values.shape[1] <= 4:
            raise InputError(
                f"a pose has shape {list(values.shape)}, but the model reads [{joints}, {axes}] "
                f"({self._task.layout.name}), with or without a confidence"
            )
        points, last = values[:, :axes], values[:, -1]
        if np.count_nonzero(is_sane := np.abs(points) <= MAX_COORDINATE) < points.size:
            points[~is_sane.all(axis=1)] = np.nan
        if np.count_nonzero(points[:, 0] == points[:, 1]):
            points = without_markers(points[None])[0]
        # In 2D, a third value may be a depth, which is not read.
        if values.shape[1] == 4 or (axes == 2 and values.shape[1] == 3 and _is_confidence(last)):
            points[last < MIN_CONFIDENCE] = np.nan
        points = points if axes == 3 else np.pad(points, ((0, 0), (0, 1)))
        return points if self._turn is None else points @ self._turn

    def _completed(self, pose: np.ndarray) -> np.ndarray | None:
        """A lost joint moves on with the others. One that was never seen hangs from its neighbours."""
        is_lost = np.isnan(pose[:, 0])
        pose[is_lost] = np.nan
        if is_lost.all() or not has_body(pose):
            return None
        if self._last is not None:
            pose[is_lost] = self._last[is_lost] + (pose - self._last)[~is_lost].mean(axis=0)
            return pose
        try:
            clip = Clip("", pose[None, None], None)
            return fitting.with_unseen_placed(clip, self._task.layout, self._task.heights).xyz[0, 0]
        except InputError:
            return None

    def _check(self, pose: np.ndarray) -> None:
        """As any clip is checked, once. It only warns, since a tracker's first poses may be poor ones."""
        self._first.append(pose)
        if len(self._first) == _CHECKED_POSES:
            xyz, up = np.array(self._first)[:, None], self._task.up if self._up else None
            try:
                self._task.fit(Clip("", xyz, None, up, dimensions=self._task.dimensions))
            except InputError as error:
                warnings.warn(f"the answers may be wrong. Of the first poses: {error}", stacklevel=4)


def _is_confidence(values: np.ndarray) -> bool:
    return bool(values.min() >= 0 and MIN_CONFIDENCE < values.max() <= 1)
