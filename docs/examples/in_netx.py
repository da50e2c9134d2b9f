"""python in_netx.py FOLDER poses.npy logits.npy

Runs in Lava's environment, on a live model's Lava folder. The poses are [steps, joints, 3].
"""

import sys
from pathlib import Path

import h5py
import numpy as np
from lava.lib.dl import netx
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.io import source

if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    from sgn_lava.description import read_description
    from sgn_lava.host import revived
    from sgn_lava.wakeups import recheck_channels

    folder, poses = Path(sys.argv[1]), np.load(sys.argv[2]).astype(np.float64)
    scaling = revived(read_description(folder)["stages"][0]["nodes"][-1]["op"])
    scaled = scaling.run(None, poses[None])[0].reshape(len(poses), -1)

    with h5py.File(path := str(folder / "netx/network.net")) as file:
        about = dict(file.attrs)
    network = netx.hdf5.Network(path, input_message_bits=int(about["input_message_bits"]))
    source.RingBuffer(data=scaled.T.astype(np.int32)).s_out.connect(network.inp)
    biases = [layer.neuron.bias_mant.init for layer in network.layers]
    for layer, bias in zip(network.layers, biases, strict=True):
        layer.neuron.bias_mant.init = bias * 0

    recheck_channels()
    logits = []
    for step in range(len(poses) + about["latency_steps"]):
        network.run(condition=RunSteps(1), run_cfg=Loihi2SimCfg(select_tag="fixed_pt"))
        logits.append(network.out_layer.neuron.v.get() / about["output_scale"])
        if step < len(biases):  # the first pose reaches this layer next
            network.layers[step].neuron.bias_mant.set(biases[step])
    network.stop()
    np.save(sys.argv[3], logits[about["latency_steps"] :])
