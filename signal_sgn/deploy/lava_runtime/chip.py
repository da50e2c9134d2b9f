"""The chip's part as stock Lava Processes. A signal is flat, as joint x channels + channel."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from lava.proc.graded.process import GradedVec
from lava.proc.lif.process import LIFReset
from lava.proc.sparse.process import DelaySparse, Sparse
from scipy import sparse


def make_group(group: Mapping[str, Any]) -> Any:
    frames, joints, channels = group["shape"]
    if group["neurons"] is None:
        return GradedVec(shape=(joints * channels,), vth=0)
    neurons = group["neurons"]
    return LIFReset(
        name=group["name"],
        shape=(joints * channels,),
        du=neurons["du"],
        dv=neurons["dv"],
        vth=neurons["vth"],
        bias_mant=neurons["bias_mant"].ravel(),
        bias_exp=neurons["bias_exp"],
        # This also discards what the bias built up before the first clip arrived. Lava counts steps from 1.
        reset_interval=frames,
        reset_offset=group["start"] + 1,
    )


def make_connection(connection: Mapping[str, Any]) -> Any:
    # Lava floors weights of mixed sign to even numbers, so they are doubled and the exponent lowered.
    weights = (2 * synapse_matrix(connection)).astype(np.int32)
    settings = {"weight_exp": -connection["shift"] - 1, "num_message_bits": connection["message_bits"]}
    if not connection["delay"] or not weights.nnz:
        return Sparse(weights=weights, **settings)
    return DelaySparse(weights=weights, delays=(weights != 0).astype(int) * connection["delay"], **settings)


def synapse_matrix(connection: Mapping[str, Any]) -> Any:
    """[target, source]. Lava's Conv ignores the weight exponent, has no delay, and is slow without torch."""
    weight, (_, joints, channels) = connection["weight"], connection["source_shape"]
    if connection["op"] in ("Scale", "Wire"):
        matrix = sparse.diags(weight.ravel(), dtype=np.int32)
    elif connection["op"] == "JointMix":
        weight = np.broadcast_to(weight, (joints, joints, channels))
        source, target, channel = np.nonzero(weight)
        places = target * channels + channel, source * channels + channel
        matrix = sparse.coo_matrix((weight[source, target, channel], places), (joints * channels,) * 2)
    else:
        taps = weight[0]
        matrix = sum(
            sparse.kron(sparse.eye(joints, k=tap - len(taps) // 2, dtype=np.int32), taps[tap].T, format="csr")
            for tap in range(len(taps))
        )
    matrix = sparse.csr_matrix(matrix)
    matrix.eliminate_zeros()
    return matrix
