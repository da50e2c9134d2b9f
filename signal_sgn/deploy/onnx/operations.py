"""Each operation in ONNX, over tensors of [batch, steps, joints, channels].

A lowered graph holds its integers in float64, where they are exact and every runtime has a matrix product.
"""

import numpy as np

from signal_sgn.deploy import loihi
from signal_sgn.deploy.onnx.tape import Tape
from signal_sgn.errors import InputError
from signal_sgn.graph import ops
from signal_sgn.graph.graph import Graph, Node
from signal_sgn.graph.signal import Signal


def emit(tape: Tape, graph: Graph, node: Node, inputs: list[str]) -> str:
    op, signal = node.op, graph.signals[node.name]
    match op:
        case ops.Normalise():
            values = _normalise(tape, op, signal, inputs[0])
            return tape("Round", values) if graph.lowered else values
        case ops.Conv() | ops.JointMix() | ops.TimeMix() | ops.Scale():
            total = _weigh(tape, op, graph.signals[node.inputs[0]], inputs[0])
            if op.shift:
                total = tape("Mul", total, 2.0**-op.shift)
                total = tape("Floor", total if node.on_chip else tape("Add", total, 0.5))
            return total if op.bias is None else tape("Add", total, op.bias.astype(float))
        case ops.Sum():
            total = tape.total(inputs)
            return total if op.limit is None else tape("Clip", total, -float(op.limit), float(op.limit))
        case ops.Pool():
            return tape("ReduceSum", inputs[0], [1, 2])
        case ops.Route():
            return _route(tape, op, signal, inputs)
        case ops.Output():
            return tape("Div", inputs[0], float(op.scale))
        case ops.Neurons() if op.is_plain:
            drive = tape("Add", tape("Mul", tape.total(inputs), op.gain), op.bias)
            return _fire(tape, drive, signal.steps, op.decay, op.threshold, truncates=False)
        case ops.LoihiNeurons() if op.du == loihi.DECAY_UNIT - 1:
            drive = tape(
                "Add", tape("Mul", tape.total(inputs), float(loihi.ACTIVATION_UNIT)), op.bias.astype(float)
            )
            kept, threshold = 1 - op.dv / loihi.DECAY_UNIT, float(loihi.ACTIVATION_UNIT * op.vth)
            return _fire(tape, drive, signal.steps, kept, threshold, truncates=True)
    raise InputError(f"node {node.name}: this {type(op).__name__} cannot be written as ONNX")


def _normalise(tape: Tape, op: ops.Normalise, signal: Signal, clip: str) -> str:
    by_body = op.scaling == "body"

    def over(values: str, span: str) -> str:
        return tape("Div", values, tape("Where", tape("Less", span, op.min_span), np.inf, span))

    def motion(values: str) -> str:
        following = np.arange(1, signal.steps + 1).clip(max=signal.steps - 1)
        change = tape("Sub", tape("Gather", values, following, axis=1), values)
        return tape("Clip", change, -1.0, 1.0) if by_body else change

    low, high = (tape(kind, clip, [2] if by_body else [1, 2]) for kind in ("ReduceMin", "ReduceMax"))
    if by_body:
        position = over(clip, tape("ReduceMax", tape("Sub", high, low), [1, 3]))
        root = np.flatnonzero(op.origins == np.arange(signal.joints))[:1]
        joint = tape("Sub", position, tape("Gather", position, root, axis=2))
    else:
        position = joint = over(tape("Sub", clip, low), tape("Sub", high, low))
    streams = []
    for stream in op.streams:
        values = position if stream.endswith("motion") else joint
        if stream.startswith("bone"):
            values = tape("Sub", position, tape("Gather", position, op.origins, axis=2))
        streams.append(motion(values) if stream.endswith("motion") else values)
    return tape("Add", tape("Mul", tape("Concat", *streams, axis=3), op.gain), op.offset)


def _weigh(tape: Tape, op: ops.Synapses, source: Signal, x: str) -> str:
    weight = op.weight.astype(float)
    if isinstance(op, ops.Scale):
        return tape("Mul", x, weight)
    if isinstance(op, ops.TimeMix):
        mixed = tape("MatMul", weight.T, tape("Reshape", x, [0, source.steps, source.width]))
        return tape("Reshape", mixed, [0, 0, source.joints, source.channels])
    if isinstance(op, ops.JointMix):
        if weight.shape[-1] == 1:
            return tape("MatMul", weight[..., 0].T, x)
        return tape("Einsum", weight, x, equation="uvc,btuc->btvc")
    assert isinstance(op, ops.Conv)
    time_taps, joint_taps, channels, width = weight.shape
    if not op.is_pointwise:
        padded = tape(
            "Pad", x, [0, (time_taps - 1) // 2, joint_taps // 2, 0, 0, time_taps // 2, joint_taps // 2, 0]
        )
        windows = [
            tape("Slice", padded, [i, j], [i + source.steps, j + source.joints], [1, 2], [op.stride, 1])
            for i, j in np.ndindex(time_taps, joint_taps)
        ]
        x = tape("Concat", *windows, axis=3)
    in_group = np.eye(op.groups).repeat(channels // op.groups, axis=0)[..., None]
    return tape("MatMul", x, (weight[..., None, :] * in_group).reshape(-1, op.groups * width))


def _route(tape: Tape, op: ops.Route, signal: Signal, inputs: list[str]) -> str:
    """Scores are float64, so that rounding makes no new ties. TopK gives a tie to the lower index."""
    joints = np.arange(signal.joints)
    scores = tape.constant(np.where(np.eye(signal.joints), 1e300, op.prior), np.float64)
    if len(inputs) > 1:
        shared = tape("MatMul", inputs[0], tape("Transpose", inputs[1], perm=[0, 1, 3, 2]))
        scores = tape(
            "Add", scores, tape("Mul", tape.cast(shared, np.float64), tape.constant(op.gain, np.float64))
        )
    _, ranked = tape.several(2, "TopK", scores, [op.neighbours], axis=-1)
    channels = np.arange(signal.channels).reshape(op.heads, -1)
    parts = []
    for parity, roll in enumerate(op.rolls[: op.neighbours]):
        sources = tape("Gather", ranked, np.arange(parity, op.neighbours, 2), axis=-1)
        is_chosen = tape.cast(tape("Equal", tape("Unsqueeze", sources, [-1]), joints))
        summed = tape("MatMul", tape("ReduceSum", is_chosen, [-2], keepdims=0), inputs[-1])
        parts.append(tape("Gather", summed, np.roll(channels, roll, axis=1).ravel(), axis=3))
    return tape.total(parts)


def _fire(tape: Tape, drive: str, steps: int, decay: object, threshold: object, truncates: bool) -> str:
    """The steps are unrolled. Lowering has ruled out a wrapped or saturated state."""
    decay, threshold, zero = (tape.constant(value) for value in (decay, threshold, 0.0))
    spikes, state = [], None
    for frame in tape.several(steps, "Split", drive, axis=1, num_outputs=steps):
        if state:
            decayed = tape("Mul", state, decay)
            frame = tape("Add", tape.cast(tape.cast(decayed, np.int64)) if truncates else decayed, frame)
        spikes.append(tape("Greater", frame, threshold))
        state = tape("Where", spikes[-1], zero, frame) if len(spikes) < steps else None
    return tape.cast(tape("Concat", *spikes, axis=1))
