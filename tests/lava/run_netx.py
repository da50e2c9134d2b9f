"""Runs in Lava's environment: python run_netx.py chain.h5 input.npy spikes.npy"""

import sys

import h5py
import numpy as np
from lava.lib.dl import netx
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.io import sink, source

if __name__ == "__main__":
    path, frames = sys.argv[1], np.load(sys.argv[2])
    with h5py.File(path) as file:
        settings = {name: int(file.attrs[name]) for name in ("input_message_bits", "reset_interval")}
    network = netx.hdf5.Network(path, reset_offset=1, **settings)
    steps = len(frames) + len(network)
    feed = source.RingBuffer(data=np.moveaxis(frames, 0, -1)[:, None])
    record = sink.RingBuffer(shape=network.out.shape, buffer=steps)
    feed.s_out.connect(network.inp)
    network.out.connect(record.a_in)
    network.run(condition=RunSteps(steps), run_cfg=Loihi2SimCfg(select_tag="fixed_pt"))
    spikes = record.data.get()
    network.stop()
    np.save(sys.argv[3], np.moveaxis(spikes[:, 0], -1, 0)[len(network) :])
