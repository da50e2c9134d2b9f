"""The ranges of Loihi's numbers. Lava documents them but enforces none, so lowering must."""

import numpy as np

from signal_sgn.errors import InputError
from signal_sgn.graph import ops
from signal_sgn.graph.graph import Graph

WEIGHT_MAX = 127  # Lava holds twice this, as it floors weights of mixed sign to even
WEIGHT_EXPONENTS = (-7, 8)  # Lava's weight_exp, one less, then fits four signed bits
ACCUMULATOR_MAX = 2**15 - 1
MESSAGE_BITS = 16
MESSAGE_MAX = 2 ** (MESSAGE_BITS - 1) - 1
STATE_MAX = 2**23 - 1
THRESHOLD_MAX = 2**17 - 1
BIAS_MANTISSA_MAX = 4095
BIAS_EXPONENT_MAX = 7
DECAY_UNIT = 4096
ACTIVATION_UNIT = 64  # of the membrane, for one unit of the accumulator or the threshold
DELAY_MAX = 62

# A netx file has no field for a weight exponent, and fixes the bias exponent.
NETX_WEIGHT_EXPONENTS = (0, 1)
NETX_BIAS_EXPONENT = 6


def check_ranges(graph: Graph) -> None:
    """Refuse a lowered graph with a parameter that the chip cannot hold."""
    for node in graph:
        op = node.op
        ranges: dict[str, tuple[np.ndarray | int, int, int]] = {}
        if node.on_chip and isinstance(op, ops.Synapses):
            ranges = {
                "weight": (op.weight, -WEIGHT_MAX - 1, WEIGHT_MAX),
                "weight exponent": (-op.shift, *WEIGHT_EXPONENTS),
            }
        elif isinstance(op, ops.LoihiNeurons):
            ranges = {
                "du": (op.du, 0, DECAY_UNIT - 1),
                "dv": (op.dv, 0, DECAY_UNIT),
                "threshold": (op.vth, 0, THRESHOLD_MAX),
                "bias": (op.bias_mant, -BIAS_MANTISSA_MAX - 1, BIAS_MANTISSA_MAX),
                "bias exponent": (op.bias_exp, 0, BIAS_EXPONENT_MAX),
            }
        for what, (values, low, high) in ranges.items():
            for value in (np.min(values), np.max(values)):
                if not low <= value <= high:
                    raise InputError(f"node {node.name}: {what} {value} is outside Loihi's {low} to {high}")
