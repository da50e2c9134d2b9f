"""The windows of a long recording as a timeline of actions, and the power of keeping up with it."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from signal_sgn.predictions import Prediction
from signal_sgn.report.results import Json
from signal_sgn.skeletons.windows import Windows


def timeline(windows: Windows, predictions: Sequence[Prediction], document: Json) -> Json:
    """Each moment belongs to the window whose middle is nearest."""
    rate, starts = windows.frame_rate, np.array(windows.starts)
    edges = np.array([0, *(starts[:-1] + starts[1:] + windows.size) / 2, starts[-1] + windows.size]) / rate
    actions = []
    for choice, group in groupby(range(len(starts)), key=lambda number: predictions[number].choice):
        numbers = list(group)
        actions.append(
            {
                "name": document["class_names"][choice],
                "start": edges[numbers[0]],
                "end": edges[numbers[-1] + 1],
                "probability": np.mean([predictions[number].probabilities[choice] for number in numbers]),
            }
        )
    return {
        "frame_rate": rate,
        "window_seconds": windows.size / rate,
        "hop_seconds": windows.hop / rate,
        "window_starts": (starts / rate).tolist(),
        "actions": actions,
        "power_mw": {account: mj * rate / windows.hop for account, mj in document["energy_mj"].items()},
    }
