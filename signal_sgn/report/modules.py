"""A report's layers, grouped by the module that they belong to and the side that they run on."""

import math
import re
from collections import defaultdict

from signal_sgn.report.results import Json

_MODULE = re.compile(r"model\d+(?=/)|[^_]*\d_[^_]+|[^_]+")


def module_of(document: Json, layer_name: str) -> str:
    """In another tool's graph, which has no classes, names mean nothing to us."""
    match = _MODULE.match(layer_name) if document["class_names"] else None
    return match[0] if match else layer_name


def working_modules(document: Json) -> dict[tuple[str, str], list[Json]]:
    groups: dict[tuple[str, str], list[Json]] = defaultdict(list)
    for layer in document["layers"]:
        if layer["ac"] or layer["mac"] or layer["neuron_updates"] or layer["energy_mj"]["chip"]:
            groups[module_of(document, layer["name"]), layer["placement"]].append(layer)
    return groups


def millijoules(document: Json, value: float, sign: str = "") -> str:
    """With enough decimals for four digits of the counted energy, however small the network."""
    counted = document["energy_mj"]["counted"]
    return f"{value:{sign}.{max(3 - math.floor(math.log10(counted)), 1) if counted else 4}f}"
