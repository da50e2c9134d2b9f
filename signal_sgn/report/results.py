"""Results as JSON values. The terminal's summaries are drawn from these, so the two cannot disagree."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from signal_sgn import __version__
from signal_sgn.deploy.mapping import RESOURCES, Mapping
from signal_sgn.files import write_text
from signal_sgn.predictions import Prediction, accuracy, score
from signal_sgn.sim.energy import ACCOUNTS, FJ_PER_MJ, ROWS, TO_CHIP, TO_COUNTED, TO_PAPER_ORDER
from signal_sgn.sim.lowering_cost import LoweringCost
from signal_sgn.sim.operations import Tally
from signal_sgn.sim.simulation import Simulation
from signal_sgn.sim.traffic import Count
from signal_sgn.sim.verify import Verification

FORMAT_VERSION = 1
DISCLAIMER = "All three accounts are models. None is a measurement of hardware."
HEADLINE = ("formula", "counted", "chip")

Json = dict[str, Any]


def write_json(path: Path, document: Json) -> None:
    write_text(path, json.dumps(document, indent=1, allow_nan=False) + "\n")


def evaluation(
    predictions: Sequence[Prediction], class_names: Sequence[str], parameters: int, **about: str
) -> Json:
    right, labelled = score(predictions)
    return {
        "format_version": FORMAT_VERSION,
        "signal_sgn": __version__,
        **about,
        "accuracy": accuracy(predictions),
        "correct": right,
        "labelled": labelled,
        "parameters": parameters,
        "class_names": list(class_names),
        "clips": [
            {"name": p.name, "label": p.label, "prediction": p.choice, "logits": p.logits.tolist()}
            for p in predictions
        ],
    }


def simulation(result: Simulation, **about: str) -> Json:
    deployment, clips = result.deployment, len(result.clips)
    model, profile = deployment.model, deployment.profile
    document = evaluation(result.predictions, model.task.class_names, model.parameters, **about)
    by_clip = np.array([clip.energy_fj for clip in result.clips]) / FJ_PER_MJ
    for row, energy in zip(document["clips"], by_clip.sum(axis=2), strict=True):
        row["energy_mj"] = {name: energy[ACCOUNTS.index(name)] for name in HEADLINE}
    layers = _layers(result)
    total = dict(zip(ROWS, result.energy_fj.sum(axis=1), strict=True))
    latencies = [clip.latency_ns / 1e6 for clip in result.clips if clip.latency_ns is not None]
    return document | {
        "order": deployment.order,
        "events": {key: sum(row[key] for row in layers) for key in ("spikes", "ac", "mac", "neuron_updates")},
        "saturations": sum(row["saturations"] for row in layers),
        "energy_mj": {name: total[name] / (clips * FJ_PER_MJ) for name in HEADLINE},
        "energy_note": DISCLAIMER,
        "accounts_mj": {
            name: _spread(by_clip[:, index].sum(axis=1))
            | dict(zip(("host", "chip"), by_clip[:, index].mean(axis=0), strict=True))
            for index, name in enumerate(ACCOUNTS)
        },
        "reconciliation": [
            {
                "name": name,
                "reason": reason,
                "towards": account,
                "energy_mj": total[name] / (clips * FJ_PER_MJ),
                "total_fj": total[name],
            }
            for account, steps in (("counted", TO_PAPER_ORDER | TO_COUNTED), ("chip", TO_CHIP))
            for name, reason in steps.items()
        ],
        "total_fj": {name: total[name] for name in ACCOUNTS},
        "chip": {
            "events": dict(zip((c.name.lower() for c in Count), result.traffic.sum(axis=0), strict=True)),
            "steps": deployment.mapping.netlist.steps(model.task.persons),
            "latency_ms": _spread(np.array(latencies)) if latencies else None,
            "not_priced": [name for name, cost in profile.energy_pj if cost is None],
            "profile": profile.model_dump(),
        },
        "fit": fit(deployment.mapping),
        "layers": layers,
    }


def fit(mapping: Mapping) -> Json:
    cores: list[Json] = []
    for number, core in enumerate(mapping.cores):
        resource, share = mapping.tightest(core)
        cores.append(
            {
                "layer": core.group,
                "relay": mapping.netlist.is_relay(core.group),
                "chip": number // mapping.limits.cores_per_chip,
                "joints": [core.joints.start, core.joints.stop],
                "channels": [core.channels.start, core.channels.stop],
                **core.used,
                "limited_by": resource,
                "share": share,
            }
        )
    limited = Counter(core["limited_by"] for core in cores)
    return {
        "cores": len(cores),
        "chips": mapping.chips,
        "cores_per_chip": mapping.limits.cores_per_chip,
        "limited_by": {resource: limited[resource] for resource in RESOURCES},
        "core_use": cores,
    }


def verification(result: Verification) -> Json:
    totals = {"passed": result.passed, "cells": result.cells, "differing_cells": result.differing_cells}
    return totals | asdict(result)


def lowering(cost: LoweringCost) -> Json:
    return {
        "float_accuracy": accuracy(cost.float_predictions),
        "changed_predictions": cost.changed_predictions,
        "cells": cost.cells,
        "changed_cells": cost.changed_cells,
    }


def _layers(result: Simulation) -> list[Json]:
    graph, clips = result.deployment.graph, len(result.clips)
    layers = []
    for index, node in enumerate(graph):
        tally, energy = Tally(*result.tallies[index]), result.energy_fj[:, index]
        variance = clips * result.energy_squares[:, index] - energy[: len(ACCOUNTS)] ** 2
        layers.append(
            {
                "name": node.name,
                "operation": type(node.op).__name__,
                "placement": node.placement.value,
                "inputs": list(node.inputs),
                "shape": list(graph.signals[node.name].shape),
                "spikes": tally.sent if node.name in graph.populations else 0,
                "ac": tally.ac,
                "mac": tally.mac,
                "neuron_updates": tally.neuron_updates,
                "saturations": tally.saturations,
                "dense_operations": result.dense_operations[index],
                "energy_mj": {name: energy[row] / (clips * FJ_PER_MJ) for row, name in enumerate(ACCOUNTS)},
                "energy_std_mj": {
                    name: math.sqrt(variance[row]) / (clips * FJ_PER_MJ) for row, name in enumerate(ACCOUNTS)
                },
                "chip_events": {count.name.lower(): result.traffic[index, count] for count in Count},
            }
        )
    return layers


def _spread(values: np.ndarray) -> Json:
    return {"mean": values.mean(), "std": values.std(), "min": values.min(), "max": values.max()}
