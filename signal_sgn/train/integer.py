"""A lowered graph in torch, on any device and on whole batches: the forward pass of training for the chip.

It shares no code with the event engine, so each checks the other. Sums of products are taken in floating
point types wide enough to hold them exactly.
"""

from collections.abc import Callable
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional

from signal_sgn.deploy import loihi
from signal_sgn.graph import ops
from signal_sgn.graph.graph import Graph, Node
from signal_sgn.model.attention import route
from signal_sgn.model.encoder import streams_of
from signal_sgn.model.fused.product import product
from signal_sgn.model.neuron import Activity


@torch.no_grad()
def run_lowered(
    graph: Graph, clips: Tensor, observe: Callable[[str, Activity], None] | None = None
) -> Tensor:
    """[batch, frames, persons, joints, 3] -> float64 logits. Membranes are in the float model's units."""
    first, *middle, last = graph.nodes
    values = {first.name: clips.transpose(0, 1).flatten(1, 2).double()}
    for node in middle:
        inputs = [values[name] for name in node.inputs]
        if isinstance(node.op, ops.LoihiNeurons):
            activity = _neurons(node.op, reduce(torch.add, inputs))
            values[node.name] = activity.spikes
            if observe:
                observe(node.name, activity)
        else:
            values[node.name] = _evaluate(graph, node, inputs)
        for name in set(node.inputs):
            if graph.consumers[name][-1] is node:
                del values[name]
    assert isinstance(last.op, ops.Output)
    logits = values[last.inputs[0]].double() / last.op.scale
    return logits.view(len(clips), clips.shape[2], -1).mean(dim=1)


def _evaluate(graph: Graph, node: Node, inputs: list[Tensor]) -> Tensor:
    op, x = node.op, inputs[0]
    match op:
        case ops.Normalise():
            features = streams_of(x, op.scaling, op.streams, op.origins.tolist())
            return (features * x.new_tensor(op.gain) + x.new_tensor(op.offset)).round()
        case ops.Sum():
            total = reduce(torch.add, inputs)
            return total if op.limit is None else total.clamp(-op.limit, op.limit)
        case ops.Pool():
            return x.sum(dim=(0, 2), keepdim=True)
        case ops.Route():
            scores = x.new_tensor(op.prior, dtype=torch.float64)
            if len(inputs) > 1:
                scores = scores + op.gain * (x @ inputs[1].mT).double()
            return route(scores, inputs[-1], op.neighbours, op.heads, op.rolls)
        case ops.Synapses():
            # On the chip, lowering keeps a sum of spikes within 16 bits after a shift of at most 7.
            narrow = node.on_chip and graph.signals[node.inputs[0]].trains
            total = _weigh(op, x.float() if narrow else x.double())
            if op.shift:
                total = (total * 2.0**-op.shift + (0 if node.on_chip else 0.5)).floor()
            return total + total.new_tensor(op.bias) if op.bias is not None else total
    raise ValueError(f"{node.name}: {type(op).__name__} is not an integer operation")


def _weigh(op: ops.Synapses, x: Tensor) -> Tensor:
    weight = x.new_tensor(op.weight)
    if isinstance(op, ops.Scale):
        return x * weight
    if isinstance(op, ops.TimeMix):
        return torch.tensordot(weight.T, x, dims=1)
    if isinstance(op, ops.JointMix):
        if weight.shape[-1] == 1:
            return weight[..., 0].T @ x
        return torch.einsum("uvc,tbuc->tbvc", weight, x)
    assert isinstance(op, ops.Conv)
    (steps, _, joints, _), (time_taps, joint_taps) = x.shape, weight.shape[:2]
    if not op.is_pointwise:
        x = functional.pad(
            x, (0, 0, joint_taps // 2, joint_taps // 2, 0, 0, (time_taps - 1) // 2, time_taps // 2)
        )
    taps = []
    for i in range(time_taps):
        for j in range(joint_taps):
            window = x[i : i + steps : op.stride, :, j : j + joints]
            matrix = torch.block_diag(*weight[i, j].chunk(op.groups))
            taps.append(product(window.flatten(0, 2), matrix).unflatten(0, window.shape[:3]))
    return reduce(torch.add, taps)


def _neurons(op: ops.LoihiNeurons, activation: Tensor) -> Activity:
    """Lowering rules out a wrapped u and a saturated v, and forgets u after each step."""
    if op.du != loihi.DECAY_UNIT - 1:
        raise ValueError("training for the chip has no synaptic current")
    membrane = activation.double() * loihi.ACTIVATION_UNIT
    membrane += membrane.new_tensor(op.bias)
    threshold, kept = loihi.ACTIVATION_UNIT * op.vth, 1 - op.dv / loihi.DECAY_UNIT
    for step in range(1, len(membrane)):
        before = membrane[step - 1]
        membrane[step] += (before.masked_fill(before > threshold, 0) * kept).trunc_()
    return Activity((membrane > threshold).float(), membrane.div_(loihi.ACTIVATION_UNIT * op.scale).float())
