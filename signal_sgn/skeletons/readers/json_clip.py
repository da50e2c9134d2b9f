"""NW-UCLA's JSON form: "skeletons", and a "label" from 1 if the class is known. A bare list will do too."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from signal_sgn.errors import InputError
from signal_sgn.skeletons.clips import MAX_CLASSES, Clip
from signal_sgn.skeletons.readers.coordinates import to_clip


def load_json(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"cut off or not JSON ({error})") from error


def parse_json(name: str, content: bytes) -> Clip:
    document = load_json(content)
    document = {"skeletons": document} if isinstance(document, list) else document
    if not isinstance(document, dict) or "skeletons" not in document:
        raise InputError('not a skeleton clip: it has no "skeletons" entry')
    try:
        values = np.array(document["skeletons"], dtype=np.float64)
    except (ValueError, TypeError, OverflowError) as error:
        cause = f" ({error!s:.60})" if "convert" in str(error) else ""
        raise InputError(
            f"every frame must hold the same number of joints, each three numbers{cause}"
        ) from error
    return replace(to_clip(name, values), label=_label(document.get("label")))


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
