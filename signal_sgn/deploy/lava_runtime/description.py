"""Reads network.json and arrays.npz."""

import json
from pathlib import Path
from typing import Any

import numpy as np

FORMAT = "signal-sgn lava"
FORMAT_VERSION = 1

Description = dict[str, Any]


def read_description(folder: Path) -> Description:
    """An array, stored as {"array": key}, comes back in its place."""
    with np.load(folder / "arrays.npz", allow_pickle=False) as arrays:
        description = json.loads(
            (folder / "network.json").read_bytes(),
            object_hook=lambda entry: arrays[entry["array"]] if set(entry) == {"array"} else entry,
        )
    if description.get("format") != FORMAT or description["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{folder / 'network.json'}: not of format version {FORMAT_VERSION} or older")
    return description
