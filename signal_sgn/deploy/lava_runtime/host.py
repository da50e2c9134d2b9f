"""The host's operations in numpy integers, over signals of [steps, joints, channels].

`evaluate` takes a node as network.json describes it, with its arrays beside its settings.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def normalise(node: Mapping[str, Any], clip: np.ndarray) -> np.ndarray:
    """Every step is one exactly rounded IEEE operation, so all machines agree on the result."""
    origins, by_body = node["origins"], node["scaling"] == "body"

    def over(values: np.ndarray, span: np.ndarray) -> np.ndarray:
        return values / np.where(span < node["min_span"], np.inf, span)

    def motion(values: np.ndarray) -> np.ndarray:
        change = np.diff(values, axis=0, append=values[-1:])
        return change.clip(-1, 1) if by_body else change

    if by_body:
        position = over(clip, np.ptp(clip, axis=1).max())
        joint = position - position[:, np.argmax(origins == np.arange(len(origins))), None]
    else:
        by_axis = np.ascontiguousarray(clip.reshape(-1, 3).T)  # numpy is slow across short rows
        low = by_axis.min(axis=1)
        position = joint = over(clip - low, by_axis.max(axis=1) - low)

    def stream(name: str) -> np.ndarray:
        values = joint if name == "joint" else position - position[:, origins] if "bone" in name else position
        return motion(values) if "motion" in name else values

    streams = np.concatenate([stream(name) for name in node["streams"]], axis=-1)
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


def _route(node: Mapping[str, Any], *inputs: np.ndarray) -> np.ndarray:
    value = inputs[-1]
    steps, joints, _ = value.shape
    scores = np.tile(node["prior"].astype(np.int64), (steps, 1, 1))
    if len(inputs) > 1:
        scores += node["gain"] * (inputs[0] @ inputs[1].transpose(0, 2, 1))
    scores[:, np.arange(joints), np.arange(joints)] = scores.max() + 1
    ranked = np.argsort(-scores, axis=-1, kind="stable")
    by_head = value.reshape(steps, joints, node["heads"], -1)
    total = np.zeros_like(by_head)
    for rank in range(node["neighbours"]):
        total += np.roll(
            by_head[np.arange(steps)[:, None], ranked[..., rank]], node["rolls"][rank % 2], axis=-1
        )
    return total.reshape(value.shape)
