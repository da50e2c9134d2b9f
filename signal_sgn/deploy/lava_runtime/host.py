"""The host's operations in numpy integers, over signals of [steps, joints, channels].

`evaluate` takes a node as network.json describes it, with its arrays beside its settings.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def normalise(node: Mapping[str, Any], clip: np.ndarray) -> np.ndarray:
    """Every step is one exactly rounded IEEE operation, so all machines agree on the result."""
    low, high = clip.min(axis=(0, 1)), clip.max(axis=(0, 1))
    joint = (clip - low) / np.where(high - low < node["min_span"], np.inf, high - low)
    features = {
        "joint": joint,
        "bone": joint - joint[:, node["origins"]],
        "motion": np.diff(joint, axis=0, append=joint[-1:]),
    }
    streams = np.concatenate([features[name] for name in node["streams"]], axis=-1)
    return np.ascontiguousarray(streams * node["gain"] + node["offset"])


def evaluate(node: Mapping[str, Any], inputs: Sequence[np.ndarray]) -> np.ndarray:
    kind = node["op"]
    if kind == "Normalise":
        return np.rint(normalise(node, inputs[0])).astype(np.int64)
    x, *others = (values.astype(np.int64) for values in inputs)
    if kind == "Output":
        return x
    if kind == "Pool":
        return x.sum(axis=(0, 1), keepdims=True)
    if kind == "Sum":
        total = sum(others, x)
        return total if node["limit"] is None else total.clip(-node["limit"], node["limit"])
    if kind == "Route":
        return _route(node, x, *others)
    total, shift = _weigh(node, x), node["shift"]
    total = (total + (1 << (shift - 1))) >> shift if shift > 0 else total << -shift
    return total if node.get("bias") is None else total + node["bias"]


def _weigh(node: Mapping[str, Any], x: np.ndarray) -> np.ndarray:
    kind, weight = node["op"], node["weight"]
    if kind == "Scale":
        return x * weight
    if kind == "TimeMix":
        return np.einsum("st,svc->tvc", weight, x)
    if kind in ("JointMix", "Dft"):
        return np.einsum("uvc,tuc->tvc", weight, x)
    if kind != "Conv":
        raise ValueError(f"{node['name']}: the host has no operation {kind}")
    (steps, joints, _), groups = x.shape, node["groups"]
    time_taps, joint_taps, _, width = weight.shape
    padded = np.pad(x, (((time_taps - 1) // 2, time_taps // 2), (joint_taps // 2,) * 2, (0, 0)))
    total = np.zeros((steps // node["stride"], joints, groups, width), np.int64)
    for i, j in np.ndindex(time_taps, joint_taps):
        window = padded[i : i + steps : node["stride"], j : j + joints].reshape(*total.shape[:3], -1)
        total += np.einsum("tvgc,gco->tvgo", window, weight[i, j].reshape(groups, -1, width))
    return total.reshape(*total.shape[:2], -1)


def _route(node: Mapping[str, Any], query: np.ndarray, key: np.ndarray, value: np.ndarray) -> np.ndarray:
    steps, joints, _ = query.shape
    scores = node["prior"] + node["gain"] * (query @ key.transpose(0, 2, 1))
    scores[:, np.arange(joints), np.arange(joints)] = scores.max() + 1
    ranked = np.argsort(-scores, axis=-1, kind="stable")
    by_head = value.reshape(steps, joints, node["heads"], -1)
    total = np.zeros_like(by_head)
    for rank in range(node["neighbours"]):
        total += np.roll(by_head[np.arange(steps)[:, None], ranked[..., rank]], (-1) ** rank, axis=-1)
    return total.reshape(value.shape)
